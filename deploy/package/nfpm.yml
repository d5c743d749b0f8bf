# Read by make package, which builds dist/files and sets VERSION, ARCH and what libraries.sh prints.
name: evalbroker
version: ${VERSION}
arch: ${ARCH}
section: net
maintainer: evalbroker <root@localhost>
description: |-
  Durable ZeroMQ job broker
  It matches jobs to workers, keeps every accepted job until it has an outcome,
  and replaces the ReCodEx broker with the same config file.

contents:
  - {src: dist/files/evalbroker, dst: /usr/bin/evalbroker, file_info: {mode: 0755}}
  - {src: deploy/evalbroker.service, dst: /usr/lib/systemd/system/evalbroker.service, file_info: {mode: 0644}}
  # The folder will hold secrets, so only the broker's group may enter it.
  - {dst: /etc/evalbroker, type: dir, file_info: {mode: 0750, group: evalbroker}}
  - {src: deploy/config.yml, dst: /etc/evalbroker/config.yml, type: config|noreplace, file_info: {mode: 0640, group: evalbroker}}
  - {src: deploy/evalbroker-worker.service, dst: /usr/lib/systemd/system/evalbroker-worker.service, file_info: {mode: 0644}}
  - {dst: /etc/evalbroker-worker, type: dir, file_info: {mode: 0750, group: evalbroker-worker}}
  - {src: deploy/worker.env, dst: /etc/evalbroker-worker/worker.env, type: config|noreplace, file_info: {mode: 0640, group: evalbroker-worker}}
  - {src: dist/files/completion.bash, dst: /usr/share/bash-completion/completions/evalbroker}
  - {src: dist/files/completion.fish, dst: /usr/share/fish/vendor_completions.d/evalbroker.fish}
  - {src: dist/files/completion.zsh, dst: /usr/share/zsh/vendor-completions/_evalbroker, packager: deb}
  - {src: dist/files/completion.zsh, dst: /usr/share/zsh/site-functions/_evalbroker, packager: rpm}
  - {src: docs, dst: /usr/share/doc/evalbroker/docs, type: tree}
  - {src: README.md, dst: /usr/share/doc/evalbroker/README.md, file_info: {mode: 0644}}
  # The manual links to these as ../deploy.
  - {src: deploy/alerts.yml, dst: /usr/share/doc/evalbroker/deploy/alerts.yml, file_info: {mode: 0644}}
  - {src: deploy/recodex-broker.conf, dst: /usr/share/doc/evalbroker/deploy/recodex-broker.conf, file_info: {mode: 0644}}
  - {src: deploy/haproxy.cfg, dst: /usr/share/doc/evalbroker/deploy/haproxy.cfg, file_info: {mode: 0644}}

scripts:
  preinstall: deploy/package/preinstall.sh
  postinstall: deploy/package/postinstall.sh
  preremove: deploy/package/preremove.sh

overrides:
  deb:
    depends: ["libc6 (>= ${GLIBC})", "libzmq5 (>= ${LIBZMQ_FROM})", "libzmq5 (<< ${LIBZMQ_BELOW}~)", passwd]
    recommends: [ca-certificates, "bubblewrap (>= 0.8)"]
  rpm:
    depends: ["libc.so.6(GLIBC_${GLIBC})(64bit)", "libzmq.so.5()(64bit)", /usr/sbin/useradd]
    recommends: ["bubblewrap >= 0.8"]
    # The library's package is zeromq on Fedora and RHEL, and libzmq5 on SUSE.
    conflicts: ["zeromq < ${LIBZMQ_FROM}", "zeromq >= ${LIBZMQ_BELOW}", "libzmq5 < ${LIBZMQ_FROM}", "libzmq5 >= ${LIBZMQ_BELOW}"]
