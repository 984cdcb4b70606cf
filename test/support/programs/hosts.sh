#!/bin/sh
# hosts.sh FOLDER NAME...: makes a host of namespaces for each name, joins them by a bridge, and waits for its input
# to end. It is the first process of a PID namespace, so whatever was started on the hosts ends with it.
set -eu
folder=$1
shift
ip link add name switch up type bridge
number=0
for name; do
  number=$((number + 1))
  mkfifo "$folder/$name.ready"
  cat /proc/sys/kernel/random/uuid > "$folder/$name.boot"
  unshare --net --ipc --mount --uts sh -ec '
    mount -t sysfs sysfs /sys
    mount --bind "$0/$1.hosts" /etc/hosts
    mount --bind "$0/$1.boot" /proc/sys/kernel/random/boot_id
    hostname "$1"
    echo $$ > "$0/$1.ready"
    exec sleep infinity' "$folder" "$name" &
  read -r pid < "$folder/$name.ready"
  echo "$pid" > "$folder/$name.pid"
  # First a decoy, which like Docker's bridge has the same address on every host and leads nowhere.
  nsenter -t "$pid" -n sh -ec '
    ip link set dev lo up
    ip link add name decoy up type veth peer name stub
    ip link set dev stub up
    ip address add 10.9.0.1/24 dev decoy'
  ip link add name "port$number" up master switch type veth peer name wire netns "$pid"
  nsenter -t "$pid" -n sh -ec "ip address add 10.0.0.$number/24 dev wire; ip link set dev wire up"
done

# Stands in for ssh.
cat > "$folder/rsh" <<END
#!/bin/sh
pid=\$(cat "$folder/\$1.pid")
shift
exec nsenter -t "\$pid" --net --ipc --mount --uts --wd="\$PWD" sh -c "\$*"
END
chmod +x "$folder/rsh"
echo ready
read -r _ || true
