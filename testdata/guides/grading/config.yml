clients: {address: 127.0.0.1}
workers: {address: 127.0.0.1}
http:
  tokens:
    - {name: app, role: submitter, tenant: course, token_file: app.token}
    - {name: teacher, role: admin, token_file: teacher.token}
callbacks:
  - {name: app, url: "http://127.0.0.1:5000/graded", secret_file: callback.secret}
logger: {level: info}
