"""The worker role: Celery tasks, lanes, the lease and the job runner."""
