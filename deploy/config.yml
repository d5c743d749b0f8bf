# Settings of evalbroker. A ReCodEx broker's config file can take this one's place.
# Check it with: evalbroker config check -c /etc/evalbroker/config.yml
# Every key is described in docs/configuration.md.

# Where frontends submit jobs. For one on another machine, set the address to "*" and list it under allow.
clients:
  address: 127.0.0.1
  port: 9658
  # allow: [192.0.2.10]

# Where workers connect.
workers:
  address: 127.0.0.1
  port: 9657
  # allow: [192.0.2.0/24]
  ping_interval: 1000 # milliseconds
  max_liveness: 4
  max_request_failures: 3

# The API, the dashboard and the metrics. Any other address needs a token.
http:
  address: 127.0.0.1
  port: 9659
  # token_file: /etc/evalbroker/token

# The ReCodEx monitor. Port 0 connects to none.
monitor:
  address: 127.0.0.1
  port: 7894

# The frontend that is told each job's outcome.
notifier:
  # address: https://recodex.example/api/v1/broker-reports
  # username: rebroker
  # password_file: /etc/evalbroker/notifier-password

# The path is the service's own. It stands here so that a command run by hand finds the same store.
store:
  engine: disk
  path: /var/lib/evalbroker

# Under systemd, the journal gets the log. A file gets it as JSON.
logger:
  level: info
  # file: /var/log/evalbroker/broker
