"""What the service tells its operators: metrics, drift and logs."""
