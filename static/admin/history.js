// Times show in the viewer's zone, so the dates that they pick are days in that zone.

const form = document.querySelector("#history-filter");

form.addEventListener("formdata", ({ formData }) => {
  const hasDates = formData.get("since") || formData.get("until");
  formData.set("zone", hasDates ? Intl.DateTimeFormat().resolvedOptions().timeZone : "");
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
