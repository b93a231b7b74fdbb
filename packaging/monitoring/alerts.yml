# Give each broker or cluster a job of its own, with a name that starts with "leveret".
groups:
  - name: leveret-messages
    rules:
      # increase() would miss a drop before a new leader's first scrape. The first part is for unroutable messages,
      # whose count starts again with each leader: while it is that young, all of it is news. The second is for any
      # count. A durable queue's is stored, so it follows the lead from node to node.
      - alert: LeveretMessagesDropped
        expr: |
          label_replace(
            sum by (job) (
              rabbitmq_global_messages_unroutable_dropped_total{job=~"leveret.*"} > 0
                unless (rabbitmq_global_messages_unroutable_dropped_total offset 15m
                  and resets(rabbitmq_global_messages_unroutable_dropped_total[15m]) == 0)
            ), "reason", "unroutable", "", "")
          or
          max by (job, reason) (leveret_messages_dropped_total{reason!~"cancelled|duplicate|purged|retention"})
            - min by (job, reason) (min_over_time(leveret_messages_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} dropped {{ $value }} messages as {{ $labels.reason }} in 15 minutes"
          description: "`leveret lost` lists them, and can replay them."
      - alert: LeveretMessagesInDoubt
        expr: |
          sum by (job) (
            leveret_messages_in_doubt_total > 0
              unless (leveret_messages_in_doubt_total offset 15m == leveret_messages_in_doubt_total)
          )
        labels: {severity: warning}
        annotations:
          summary: "An auto-ack consumer of {{ $labels.job }} broke off, and may not have handled what it was sent"
          description: "The log names the queue, and `leveret rewind QUEUE --in-doubt` sends the messages again."
      - alert: LeveretMessagesNotConsumed
        expr: |
          sum by (job) (rabbitmq_queue_messages_ready{job=~"leveret.*"}) > 0
            and sum by (job) (rate(rabbitmq_global_messages_delivered_total[5m])) == 0
            unless sum by (job) (rabbitmq_queue_messages_ready) == sum by (job) (leveret_stream_messages)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Messages wait in {{ $labels.job }}, and none is delivered"
          description: "`leveret ctl list_queues name messages consumers` shows where."
      # A queue with no consumer may keep messages on purpose, as one for dead letters or for a wait does.
      - alert: LeveretMessagesOld
        expr: max by (job) (leveret_oldest_message_age_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A queue of {{ $labels.job }} has consumers, and has held a message for over 30 minutes"
          description: "`oldest_message_at` in the API shows which, as do the metrics for each queue."

  - name: leveret-nodes
    rules:
      - alert: LeveretNodeDown
        expr: up{job=~"leveret.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
      - alert: LeveretDiskAlarm
        expr: rabbitmq_alarms_free_disk_space_watermark{job=~"leveret.*"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is low on disk, and publishers are blocked"
      - alert: LeveretMemoryAlarm
        expr: rabbitmq_alarms_memory_used_watermark{job=~"leveret.*"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is low on memory, and publishers are blocked"
      - alert: LeveretDiskFilling
        expr: |
          predict_linear(rabbitmq_disk_space_available_bytes{job=~"leveret.*"}[1h], 4 * 3600)
            < rabbitmq_disk_space_available_limit_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will reach its disk alarm within 4 hours"
      - alert: LeveretFileDescriptorsLow
        expr: rabbitmq_process_open_fds{job=~"leveret.*"} / rabbitmq_process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 80% of its file descriptors"
      - alert: LeveretSyncsSlow
        expr: histogram_quantile(0.99, rate(leveret_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, over 1% of syncs take more than 100 ms"
      # A sync that never ends is in no histogram.
      - alert: LeveretConfirmsStalled
        expr: |
          rabbitmq_channel_messages_unconfirmed{job=~"leveret.*"} > 0
            and rate(leveret_sync_duration_seconds_count[2m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Publishers wait for {{ $labels.instance }}, which finishes no sync"
          description: "Its disk is full, or hangs. The log says which."
      - alert: LeveretLogLinesDropped
        expr: increase(leveret_log_lines_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The log of {{ $labels.instance }} is too slow, and lacks lines"

  - name: leveret-cluster
    rules:
      - alert: LeveretNoLeader
        expr: max by (job) (leveret_cluster_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no leader, and serves no client"
      # A node that is cut off misses all the others, so here and below only one that has a leader is believed.
      - alert: LeveretMemberOut
        expr: min by (job, member) (leveret_cluster_member_up and on (job, instance) leveret_cluster_has_leader == 1) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} does not answer another member of {{ $labels.job }}"
          description: "`leveret ctl cluster_status` says why."
      - alert: LeveretMemberLagging
        expr: max by (job, member) (leveret_cluster_member_lag_entries) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is over 1,000 entries behind the leader of {{ $labels.job }}"
      - alert: LeveretElectionsFrequent
        expr: max by (job) (changes(leveret_cluster_term[15m]) and leveret_cluster_has_leader == 1) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has had over 3 elections in 15 minutes"
          description: "Each disconnects every client. See cluster.election_timeout."
