apiVersion: v2
name: seams
description: The API, the schedulers and pools of workers of a Seams fleet. PostgreSQL, Redis and S3 are yours.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
