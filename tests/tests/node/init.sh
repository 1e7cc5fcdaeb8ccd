#!/bin/sh
# Process 1 of the test node. The addresses are those in cluster.rs.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

mount -t cgroup2 none /sys/fs/cgroup
mount --make-rshared /
modprobe --all overlay bridge veth virtio_net
echo node >/proc/sys/kernel/hostname
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
: >/etc/resolv.conf

ip link set lo up
ip link set eth0 up
ip address add 192.168.77.2/24 dev eth0
ip route add default via 192.168.77.1

cat >/etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "192.168.77.1:5000/public/sleep:1"
  disable_apparmor = true
  cni.bin_dir = "/usr/lib/cni"
  registry.config_path = "/etc/containerd/registries"
END
mkdir -p /etc/containerd/registries/192.168.77.1:5000 /etc/cni/net.d
echo '[host."http://192.168.77.1:5000"]' >/etc/containerd/registries/192.168.77.1:5000/hosts.toml

cat >/etc/cni/net.d/pods.conflist <<'END'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END

cat >/etc/kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
# For `kubectl logs`. Only the test's own network namespace can reach the node.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END

containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
/mnt/kubelet --config /etc/kubelet.yaml --kubeconfig /mnt/kubeconfig --node-ip 192.168.77.2
