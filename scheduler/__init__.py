"""The scheduler role: due schedules and deadlines, lease expiry, waking queues."""
