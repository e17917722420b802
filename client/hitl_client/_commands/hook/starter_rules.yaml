# Starter rules for coding agents. Apply them with:
#
#     hitl-client hook rules | hitl-console rules apply -
#
# A call that none of them matches goes to a person. The hook says in context.paths what each path leads to:
#
#     file, folder   inside the project, and not hidden
#     plain_folder   a folder with no hidden file and no link in it
#     hook           a file that a host's or git's settings name, or the agent's instructions
#     hidden, outside, program, other   never allowed here
#
# because() is false, and tells that person why the call was held.
rules:
  - &commands
    name: "Claude Code: commands that only read"
    effect: allow
    agent: claude-code
    tool: Bash
    condition: |-
      (has(context.project) && has(context.paths) || because("the hook could not tell where its paths lead"))
      && (!has(context.terminal) || because("the command can take more input later"))
      && args.all(k, k in ["command", "description", "timeout", "cwd", "working_directory"]
        || k in ["run_in_background", "dangerouslyDisableSandbox"] && args[k] == false
        || because("the call sets " + k))
      && only_reads(args.command, context)
  - {<<: *commands, name: "Codex: commands that only read", agent: codex}
  - {<<: *commands, name: "Cursor: commands that only read", agent: cursor, tool: Shell}

  - &push
    name: "Claude Code: no forced push"
    effect: deny
    agent: claude-code
    tool: Bash
    feedback: Do not force a push. Push a new branch instead.
    condition: |-
      // A push is read only if something after it could be such a flag.
      has(args.command) && args.command.matches(r"\bgit\b(?s:.*)\bpush\b(?s:.*)(\s-\S*[fm]|[+$`'\x22\\*?\[{])") && (
        // This much is clear even if a variable follows.
        args.command.matches(r"^git push( \w[\w./-]*)* (-f|--force|--force-with-lease)( |$)")
        || commands(args.command).exists(c, c.map(w, w.replace(" ", "_")).join(" ").matches(
          r"^((sudo|env|command|exec|nohup|timeout)( -\S+| \S+=\S*| [0-9]\S*)* )*(\S*/)?git"
          + r"( (-C|-c|--git-dir|--work-tree) \S+| -\S+)* push( \S+)*"
          + r" (-[46dnquv]*f\S*|--force|--force-w\S*|--m(i|ir|irr|irro|irror)?|\+\S+)( |$)")))
  - {<<: *push, name: "Claude Code: no forced push in Monitor", tool: Monitor}
  - {<<: *push, name: "Codex: no forced push", agent: codex}
  - {<<: *push, name: "Cursor: no forced push", agent: cursor, tool: Shell}

  - &read
    name: "Claude Code: reading the project's files"
    effect: allow
    agent: claude-code
    tool: Read
    condition: |-
      has(context.project) && has(context.paths) && (has(args.file_path) || has(args.path))
      && args.all(k, k in ["offset", "limit", "pages", "allow_large", "detail"]
        || k in ["file_path", "path"] && args[k] in context.paths && context.paths[args[k]].kind in ["file", "hook"]
        || because(k in ["file_path", "path"] ? "it reads something other than a visible file of the project" : "the call sets " + k))
  - {<<: *read, name: "Codex: viewing the project's images", agent: codex, tool: view_image}
  - {<<: *read, name: "Cursor: reading the project's files", agent: cursor}

  # These tools search hidden files too.
  - &search
    name: "Claude Code: searching where nothing is hidden"
    effect: allow
    agent: claude-code
    tool: Grep
    condition: |-
      has(context.project) && has(context.paths)
      && args.all(k, k in ["pattern", "path", "glob", "type", "output_mode", "-A", "-B", "-C", "context",
        "-n", "-i", "-o", "head_limit", "offset", "multiline"])
      && [has(args.path) ? args.path : "."].all(path,
        path in context.paths && context.paths[path].kind in ["file", "hook", "plain_folder"]
        || because("the search may read files that are hidden or outside the project"))
  - {<<: *search, name: "Cursor: searching where nothing is hidden", agent: cursor}

  - name: "Claude Code: listing the project's files"
    effect: allow
    agent: claude-code
    tool: Glob
    condition: |-
      has(context.project) && has(context.paths) && args.all(k, k in ["pattern", "path"])
      && args.pattern.matches(r"^[\w*][\w*?.,{}/-]*$") && !args.pattern.contains("..")
      && [has(args.path) ? args.path : "."].all(path, path in context.paths && context.paths[path].kind == "folder"
        || because("it lists something other than a visible folder of the project"))

  # With these, never allow a command that runs the project's code, such as its tests.
  - &edit
    name: "Claude Code: edits inside the project"
    effect: allow
    agent: claude-code
    tool: Edit
    condition: |-
      has(context.project) && has(context.paths) && (has(args.file_path) || has(args.path))
      && args.all(k, k in ["content", "contents", "old_string", "new_string", "replace_all"]
        || k in ["file_path", "path"] && args[k] in context.paths && context.paths[args[k]].kind == "file"
        && context.paths[args[k]].real.startsWith(context.project + "/")
        || because(!(k in ["file_path", "path"]) ? "the call sets " + k
          : args[k] in context.paths && context.paths[args[k]].kind == "hook" ? "the file instructs a coding agent, or is run by one or by git"
          : args[k] in context.paths && context.paths[args[k]].kind == "hidden" ? "the file is hidden"
          : args[k] in context.paths && context.paths[args[k]].kind == "outside" ? "the file is outside the project"
          : "it changes something other than an ordinary file of the project"))
  - {<<: *edit, name: "Claude Code: writing inside the project", tool: Write}
  - {<<: *edit, name: "Cursor: edits inside the project", agent: cursor, tool: StrReplace}
  - {<<: *edit, name: "Cursor: writing inside the project", agent: cursor, tool: Write}

  - name: "Codex: edits inside the project"
    effect: allow
    agent: codex
    tool: apply_patch
    condition: |-
      has(context.project) && has(context.paths) && args.all(k, k == "command")
      && args.command.startsWith("*** Begin Patch\n")
      // Each heading adds or updates a file. None deletes or moves one.
      && args.command.split("***").map(part, part.split("\n", 2)[0]).all(heading,
        heading in ["", " Begin Patch", " End Patch", " End of File"]
        || context.paths.exists(path, heading in [" Add File: " + path, " Update File: " + path]
          && context.paths[path].kind == "file" && context.paths[path].real.startsWith(context.project + "/"))
        || because(heading.startsWith(" Delete File: ") ? "the patch deletes a file"
          : heading.startsWith(" Move to: ") ? "the patch moves a file"
          : context.paths.filter(path, heading.endsWith(" File: " + path)).map(path, "“" + path + "” "
            + (context.paths[path].kind == "hook" ? "instructs a coding agent, or is run by one or by git"
              : context.paths[path].kind == "hidden" ? "is hidden"
              : context.paths[path].kind == "outside" ? "is outside the project" : "is not an ordinary file")
          ).join("") + (context.paths.exists(path, heading.endsWith(" File: " + path)) ? "" : "the patch is not clear")))
