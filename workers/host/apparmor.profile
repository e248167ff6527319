# Lets a worker's sandbox make its user namespace where AppArmor 4 restricts those, as on Ubuntu 24.04.
#   sudo cp apparmor.profile /etc/apparmor.d/kernwatch && sudo apparmor_parser -r /etc/apparmor.d/kernwatch

abi <abi/4.0>,

# For a worker on the host. It applies to everyone who runs bubblewrap there.
profile kernwatch-bwrap /usr/bin/bwrap flags=(unconfined) {
  userns,
}

# For a worker in a container: --security-opt apparmor=kernwatch-worker
profile kernwatch-worker flags=(unconfined) {
  userns,
}
