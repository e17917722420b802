from django.urls import path

from hitl_console.api import operations
from hitl_console.api.document import api

urlpatterns = [path("api/v1/", api.urls), *operations.urlpatterns]
