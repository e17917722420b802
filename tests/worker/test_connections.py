from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from hitl_console.base.db import release_connection
from hitl_console.core.models import Run


@pytest.mark.databases("postgres")
def test_the_first_query_after_a_restart_works_however_many_connections_were_pooled(database, postgres):
    together = Barrier(15)

    def take_a_connection(_):
        Run.objects.count()
        together.wait()
        release_connection()

    with ThreadPoolExecutor(together.parties) as threads:
        list(threads.map(take_a_connection, range(together.parties)))
    postgres.stop()
    postgres.start()

    assert Run.objects.count() == 0
