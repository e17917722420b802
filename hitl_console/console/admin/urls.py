from hitl_console.console.admin import history, insights, people, rules, sign_in, tokens

urlpatterns = [
    pattern for pages in (history, insights, people, rules, sign_in, tokens) for pattern in pages.urlpatterns
]
