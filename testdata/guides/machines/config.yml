curve: {secret_key_file: broker.key}
workers: {address: "*", curve_keys_file: workers.keys}
clients: {address: "*", curve_keys_file: clients.keys}
files: {port: 9661}
http: {address: "*", token_file: token}
logger: {level: info}
