if [ -d /run/systemd/system ]; then
  # Running jobs go on, and an agent installed later adopts them.
  systemctl disable --now berth-agent.service
fi
