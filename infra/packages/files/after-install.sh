if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  # Jobs are in berth-jobs.service, which is never restarted.
  systemctl try-restart berth-agent.service
fi
