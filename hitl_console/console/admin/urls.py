from hitl_console.console.admin import sign_in

urlpatterns = [*sign_in.urlpatterns]
