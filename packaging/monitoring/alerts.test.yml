# promtool test rules packaging/monitoring/alerts.test.yml
# A test of ALERTS lists all that fire, so a healthy neighbour in its input shows that a rule can be quiet.
rule_files: [alerts.yml]

tests:
  - name: a drop is reported for 15 minutes, unless somebody asked for it
    interval: 1m
    input_series:
      - {series: 'leveret_messages_dropped_total{job="leveret",instance="a",reason="expired"}', values: 7x4 10x30}
      - {series: 'leveret_messages_dropped_total{job="leveret",instance="a",reason="duplicate"}', values: 0+5x35}
      - {series: 'leveret_messages_dropped_total{job="leveret",instance="a",reason="retention"}', values: 0+5x35}
    alert_rule_test:
      - {alertname: LeveretMessagesDropped, eval_time: 4m}
      - alertname: LeveretMessagesDropped
        eval_time: 18m
        exp_alerts: &three_expired
          - exp_labels: {job: leveret, reason: expired, severity: warning}
            exp_annotations:
              summary: leveret dropped 3 messages as expired in 15 minutes
              description: "`leveret lost` lists them, and can replay them."
      - {alertname: LeveretMessagesDropped, eval_time: 20m}

  - name: a drop before a new leader's first scrape is reported, and the total that it inherits is not
    interval: 1m
    input_series:
      - {series: 'leveret_messages_dropped_total{job="leveret",instance="a",reason="expired"}', values: 7x4 stale}
      - {series: 'leveret_messages_dropped_total{job="leveret",instance="b",reason="expired"}', values: _x6 10x5}
      - {series: 'leveret_messages_dropped_total{job="leveret",instance="a",reason="maxlen"}', values: 9x4 stale}
      - {series: 'leveret_messages_dropped_total{job="leveret",instance="b",reason="maxlen"}', values: _x6 9x5}
    alert_rule_test:
      - {alertname: LeveretMessagesDropped, eval_time: 8m, exp_alerts: *three_expired}

  - name: a total that falls in a restart is no drop, and hides none
    interval: 1m
    input_series:
      - {series: 'leveret_messages_dropped_total{job="leveret",instance="a",reason="expired"}', values: 50x4 20x4 23}
    alert_rule_test:
      - {alertname: LeveretMessagesDropped, eval_time: 8m}
      - {alertname: LeveretMessagesDropped, eval_time: 10m, exp_alerts: *three_expired}

  - name: unroutable messages are reported though a restart or a failover hides their count's rise from zero
    interval: 1m
    input_series:
      - {series: 'rabbitmq_global_messages_unroutable_dropped_total{job="leveret",instance="a"}', values: 9x20 3x20 stale}
      - {series: 'rabbitmq_global_messages_unroutable_dropped_total{job="leveret",instance="b"}', values: _x42 3x5}
    alert_rule_test:
      - {alertname: LeveretMessagesDropped, eval_time: 20m}
      - alertname: LeveretMessagesDropped
        eval_time: 22m
        exp_alerts: &three_unroutable
          - exp_labels: {job: leveret, reason: unroutable, severity: warning}
            exp_annotations:
              summary: leveret dropped 3 messages as unroutable in 15 minutes
              description: "`leveret lost` lists them, and can replay them."
      - {alertname: LeveretMessagesDropped, eval_time: 40m}
      - {alertname: LeveretMessagesDropped, eval_time: 44m, exp_alerts: *three_unroutable}

  - name: messages wait while nothing is delivered
    interval: 1m
    input_series:
      - {series: 'rabbitmq_queue_messages_ready{job="leveret"}', values: 5x30}
      - {series: 'rabbitmq_global_messages_delivered_total{job="leveret",protocol="amqp091"}', values: 9x30}
      - {series: 'rabbitmq_queue_messages_ready{job="leveret-busy"}', values: 5x30}
      - {series: 'rabbitmq_global_messages_delivered_total{job="leveret-busy",protocol="amqp091"}', values: 9+1x30}
      - {series: 'leveret_stream_messages{job="leveret"}', values: 4x30}
      - {series: 'rabbitmq_queue_messages_ready{job="leveret-streams"}', values: 5x30}
      - {series: 'leveret_stream_messages{job="leveret-streams"}', values: 5x30}
      - {series: 'rabbitmq_global_messages_delivered_total{job="leveret-streams",protocol="amqp091"}', values: 9x30}
    promql_expr_test:
      - {eval_time: 10m, expr: &firing 'count without (alertstate, severity) (ALERTS{alertstate="firing"})'}
      - eval_time: 20m
        expr: *firing
        exp_samples: [{labels: '{alertname="LeveretMessagesNotConsumed",job="leveret"}', value: 1}]

  - name: node a is in every kind of trouble, b in none, and a RabbitMQ is not ours
    interval: 1m
    input_series:
      - {series: 'up{job="leveret",instance="a"}', values: 0x20}
      - {series: 'up{job="leveret",instance="b"}', values: 1x19 0}
      - {series: 'up{job="rabbitmq",instance="c"}', values: 0x20}
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{job="leveret",instance="a"}', values: 0x19 1}
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{job="leveret",instance="b"}', values: 0x20}
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{job="rabbitmq",instance="c"}', values: 1x20}
      - {series: 'rabbitmq_alarms_memory_used_watermark{job="leveret",instance="a"}', values: 0x19 1}
      - {series: 'rabbitmq_alarms_memory_used_watermark{job="leveret",instance="b"}', values: 0x20}
      - {series: 'rabbitmq_disk_space_available_bytes{job="leveret",instance="a"}', values: 1000-4x20}
      - {series: 'rabbitmq_disk_space_available_bytes{job="leveret",instance="b"}', values: 1000-3x20}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{job="leveret",instance="a"}', values: 100x20}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{job="leveret",instance="b"}', values: 100x20}
      - {series: 'rabbitmq_process_open_fds{job="leveret",instance="a"}', values: 81x20}
      - {series: 'rabbitmq_process_open_fds{job="leveret",instance="b"}', values: 79x20}
      - {series: 'rabbitmq_process_max_fds{job="leveret",instance="a"}', values: 100x20}
      - {series: 'rabbitmq_process_max_fds{job="leveret",instance="b"}', values: 100x20}
      - {series: 'leveret_sync_duration_seconds_bucket{job="leveret",instance="a",le="0.1"}', values: 0+980x20}
      - {series: 'leveret_sync_duration_seconds_bucket{job="leveret",instance="a",le="1"}', values: 0+1000x20}
      - {series: 'leveret_sync_duration_seconds_bucket{job="leveret",instance="a",le="+Inf"}', values: 0+1000x20}
      - {series: 'leveret_sync_duration_seconds_bucket{job="leveret",instance="b",le="0.1"}', values: 0+995x20}
      - {series: 'leveret_sync_duration_seconds_bucket{job="leveret",instance="b",le="1"}', values: 0+1000x20}
      - {series: 'leveret_sync_duration_seconds_bucket{job="leveret",instance="b",le="+Inf"}', values: 0+1000x20}
      - {series: 'rabbitmq_channel_messages_unconfirmed{job="leveret",instance="a"}', values: 30x20}
      - {series: 'rabbitmq_channel_messages_unconfirmed{job="leveret",instance="b"}', values: 30x20}
      - {series: 'leveret_sync_duration_seconds_count{job="leveret",instance="a"}', values: 500x20}
      - {series: 'leveret_sync_duration_seconds_count{job="leveret",instance="b"}', values: 500+1x20}
      - {series: 'leveret_log_lines_dropped_total{job="leveret",instance="a"}', values: 0x15 4x4}
      - {series: 'leveret_log_lines_dropped_total{job="leveret",instance="b"}', values: 4x20}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LeveretNodeDown",job="leveret",instance="a"}', value: 1}
          - {labels: '{alertname="LeveretDiskAlarm",job="leveret",instance="a"}', value: 1}
          - {labels: '{alertname="LeveretMemoryAlarm",job="leveret",instance="a"}', value: 1}
          - {labels: '{alertname="LeveretDiskFilling",job="leveret",instance="a"}', value: 1}
          - {labels: '{alertname="LeveretFileDescriptorsLow",job="leveret",instance="a"}', value: 1}
          - {labels: '{alertname="LeveretSyncsSlow",job="leveret",instance="a"}', value: 1}
          - {labels: '{alertname="LeveretConfirmsStalled",job="leveret",instance="a"}', value: 1}
          - {labels: '{alertname="LeveretLogLinesDropped",job="leveret",instance="a"}', value: 1}

  - name: a member is cut off and falls behind, and then the others lose each other too
    interval: 1m
    input_series:
      - {series: 'leveret_cluster_has_leader{job="leveret",instance="a"}', values: 1x10 0x5}
      - {series: 'leveret_cluster_has_leader{job="leveret",instance="c"}', values: 0x16}
      - {series: 'leveret_cluster_term{job="leveret",instance="a"}', values: 2x16}
      - {series: 'leveret_cluster_term{job="leveret",instance="c"}', values: 2+1x16}
      - {series: 'leveret_cluster_member_up{job="leveret",instance="a",member="b:1"}', values: 1x10}
      - {series: 'leveret_cluster_member_up{job="leveret",instance="c",member="b:1"}', values: 0x10}
      - {series: 'leveret_cluster_member_up{job="leveret",instance="a",member="c:1"}', values: 0x10 stale}
      - {series: 'leveret_cluster_member_up{job="leveret",instance="c",member="c:1"}', values: 1x16}
      - {series: 'leveret_cluster_member_lag_entries{job="leveret",instance="a",member="b:1"}', values: 8x10 stale}
      - {series: 'leveret_cluster_member_lag_entries{job="leveret",instance="a",member="c:1"}', values: 0+600x10 stale}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LeveretMemberOut",job="leveret",member="c:1"}', value: 1}
          - {labels: '{alertname="LeveretMemberLagging",job="leveret",member="c:1"}', value: 1}
      - eval_time: 13m
        expr: *firing
        exp_samples: [{labels: '{alertname="LeveretNoLeader",job="leveret"}', value: 1}]

  - name: the lead keeps changing
    interval: 1m
    input_series:
      - {series: 'leveret_cluster_has_leader{job="leveret",instance="a"}', values: 1x5}
      - {series: 'leveret_cluster_term{job="leveret",instance="a"}', values: 2+1x5}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing}
      - eval_time: 4m
        expr: *firing
        exp_samples: [{labels: '{alertname="LeveretElectionsFrequent",job="leveret"}', value: 1}]

  - name: a message that its consumers do not get to is reported
    interval: 1m
    input_series:
      - {series: 'leveret_oldest_message_age_seconds{job="leveret",instance="a"}', values: 0+60x45}
      - {series: 'leveret_oldest_message_age_seconds{job="leveret-quick",instance="b"}', values: 90x45}
    alert_rule_test:
      - {alertname: LeveretMessagesOld, eval_time: 35m}
      - alertname: LeveretMessagesOld
        eval_time: 37m
        exp_alerts:
          - exp_labels: {job: leveret, severity: warning}
            exp_annotations:
              summary: A queue of leveret has consumers, and has held a message for over 30 minutes
              description: "`oldest_message_at` in the API shows which, as do the metrics for each queue."

  - name: messages in doubt are reported for a quarter of an hour
    interval: 1m
    input_series:
      - {series: 'leveret_messages_in_doubt_total{job="leveret",instance="a"}', values: 0x20 7x30}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing, exp_samples: []}
      - eval_time: 22m
        expr: *firing
        exp_samples: [{labels: '{alertname="LeveretMessagesInDoubt",job="leveret"}', value: 1}]
      - {eval_time: 40m, expr: *firing, exp_samples: []}
