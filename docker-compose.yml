name: marginserve

x-locked-down: &locked-down
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *locked-down
  build: .
  environment:
    # Passed on only when set, in the shell or in .env.
    - MARGINSERVE_API_KEYS
    - MARGINSERVE_DEFAULT_MODEL
    - MARGINSERVE_WORKERS
    - MARGINSERVE_MAX_BODY_MB
    - MARGINSERVE_MAX_REPLY_MB
    - MARGINSERVE_MAX_ROWS
    - MARGINSERVE_MAX_DEPTH
    - MARGINSERVE_CLIENT_TIMEOUT
    - MARGINSERVE_DRIFT_WINDOW
    - MARGINSERVE_ACCESS_LOG
    - MARGINSERVE_PREDICTION_LOG  # /predictions turns it on.
    - MARGINSERVE_PREDICTION_LOG_MB
    - MARGINSERVE_LOG_FEATURES
  volumes: ["models:/models:ro", "predictions:/predictions"]
  depends_on:
    trainer: {condition: service_completed_successfully}
  restart: unless-stopped
  stop_grace_period: 35s  # gunicorn gives requests in flight 30.

services:
  # `up` runs this once. `docker compose run --rm trainer train ...` refreshes a model.
  trainer:
    <<: *locked-down
    build: .
    command: [train, --if-empty]
    # Laid out as in the checkout, so that the same paths and recipes work in both.
    working_dir: /project
    environment: [MARGINSERVE_RECIPES=/project/models/recipes.toml]
    volumes:
      - models:/models
      - predictions:/predictions:ro
      - compiled:/var/cache/marginserve
      - ./models:/project/models:ro
      - type: bind
        source: ${MARGINSERVE_DATA:-./data}
        target: /project/data
        read_only: true
        bind: {create_host_path: false}  # Docker would make a missing folder as root.
    network_mode: none

  service:
    <<: *server
    ports: ["127.0.0.1:${MARGINSERVE_PORT:-8000}:8000"]

  replica:
    <<: *server
    profiles: [scaled]
    deploy: {replicas: 2}

  proxy:
    <<: *locked-down
    profiles: [scaled]
    image: nginxinc/nginx-unprivileged:1.28-alpine
    volumes: ["./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    ports: ["127.0.0.1:${MARGINSERVE_PROXY_PORT:-8080}:8080"]
    depends_on:
      replica: {condition: service_healthy, restart: true}
    restart: unless-stopped

  prometheus:
    <<: *locked-down
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    environment: [MARGINSERVE_API_KEYS]
    # Prometheus reads a key only from a file. It gets the first one.
    entrypoint:
      - sh
      - -c
      - >-
        key=$${MARGINSERVE_API_KEYS:-none}; printf %s "$${key%%,*}" > /tmp/api-key;
        exec prometheus --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    # No account exists, so there is no password to leave at its default. Visitors can only look.
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/marginserve.json
    volumes: ["./deploy/grafana:/etc/grafana/provisioning:ro"]
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  models:
  predictions:
  compiled:
  prometheus:
