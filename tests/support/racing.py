import threading

from hitl_console.base.db import connection
from hitl_console.base.errors import Problem


def race(*calls):
    """Start the calls together, and give each one's refusal or "done"."""
    line, results = threading.Barrier(len(calls)), []

    def contend(call):
        try:
            connection().ensure_connection()
            line.wait()
            call()
            results.append("done")
        except Problem as problem:
            results.append(problem.code)
        finally:
            connection().close()

    threads = [threading.Thread(target=contend, args=[call]) for call in calls]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sorted(results)
