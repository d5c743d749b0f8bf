# Keys that only evalbroker reads, one of each form. The CURVE keys protect nothing.
clients:
  allow: [192.0.2.10, 198.51.100.77/24, "2001:db8::/32"]
workers:
  grace: 2m
  allow: 192.0.2.0/24
  curve_port: 9661
  curve_keys:
    - '*000#[111]{222}&3333!4444:5555@6666?7777'
curve:
  secret_key: 'aaaaabbbbbcccccdddddeeeeefffffggggghhhhh'
store:
  engine: postgres
  url: postgres://grader:hush@db.example/jobs
  max_lag: 500ms
history:
  max_age: 30d
  max_jobs: 1_000_000
  max_bytes: 1.5 GB
http:
  address: "[::]"
  token: 0x10
  hosts: [broker.example, "broker.example:8443"]
websocket:
  address: "*"
scheduling:
  burst_gap: 300ms
  quarantine_after: off
  tenants:
    - {name: Exam, weight: 2.5}
    - {name: "*", max_running: 8, max_queued: 1000}
  rules:
    - id: reference_*
      headers: [env=C]
      options: [priority=-10, meta.needs.memory=4GiB]
limits:
  frame_bytes: 512KiB
