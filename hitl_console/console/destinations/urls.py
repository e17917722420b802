from django.urls import path

from hitl_console.console.destinations import views
from hitl_console.notifications.models import Medium

urlpatterns = [
    path("destinations/", views.index, name="destinations"),
    path("destinations/new/channel/", views.add, {"medium": Medium.CHANNEL}, name="new_channel"),
    path("destinations/new/webhook/", views.add, {"medium": Medium.WEBHOOK}, name="new_webhook"),
    path("destinations/<int:destination_id>/", views.detail, name="destination"),
    path("destinations/<int:destination_id>/test/", views.send_test, name="test_destination"),
    path("destinations/<int:destination_id>/retry/", views.retry, name="retry_destination"),
    path("destinations/<int:destination_id>/remove/", views.remove, name="remove_destination"),
]
