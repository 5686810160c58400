# To be sourced, in network and mount namespaces that the caller owns. Those become the host at $near, and the new network
# namespace "far" the one at $far.
near=10.200.0.1
far=10.200.0.2
mount -t tmpfs tmpfs /run
ip netns add far
ip link add cable type veth peer name cable netns far
ip address add $near/24 dev cable
ip link set cable up
ip link set lo up
ip -n far -batch - <<END
address add $far/24 dev cable
link set cable up
link set lo up
END
# The kernel reports the carrier a little later, and libfabric passes over an interface without one.
for _ in {1..500}; do
  [[ $(ip link show cable) == *"state UP"* && $(ip -n far link show cable) == *"state UP"* ]] && break
  sleep 0.02
done
