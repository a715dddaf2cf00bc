# Example Prometheus rules. The thresholds suit a pipeline whose events should arrive within seconds.
# runbook.md says what to do about each.
groups:
  - name: postern-relay
    rules:
      - alert: PosternRelayAbsent
        # With several slots, add {slot="..."} and repeat the rule for each.
        expr: absent(postern_relay_leader)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No relay is being scraped, and its slot keeps WAL meanwhile."}
      - alert: PosternNoLeader
        expr: max by (slot) (postern_relay_leader) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No relay leads slot {{ $labels.slot }}."}
      - alert: PosternRelayWaiting
        expr: max by (slot, for) (postern_relay_waiting) == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Relay {{ $labels.slot }} is waiting for: {{ $labels.for }}."}
      - alert: PosternRelayBehind
        expr: max by (slot) (postern_relay_lag_bytes) > 256 * 2^20
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Relay {{ $labels.slot }} is {{ $value | humanize1024 }}B of WAL behind."}
      - alert: PosternDeliverySlow
        expr: histogram_quantile(0.99, sum by (slot, le) (rate(postern_relay_commit_to_ack_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Events of {{ $labels.slot }} take {{ $value | humanizeDuration }} to reach Kafka."}
      - alert: PosternSlotNearItsLimit
        expr: 3 * postern_relay_safe_wal_bytes < postern_relay_retained_wal_bytes
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Slot {{ $labels.slot }} has used three quarters of max_slot_wal_keep_size."}
      - alert: PosternWALPilingUp
        expr: max by (slot) (postern_relay_retained_wal_bytes) > 10 * 2^30
        for: 10m
        labels: {severity: page}
        annotations: {summary: "Slot {{ $labels.slot }} keeps {{ $value | humanize1024 }}B of WAL on Postgres's disk."}
      - alert: PosternGap
        # The second half catches a gap that was found at the start, before the first scrape.
        expr: increase(postern_relay_gaps_total[15m]) > 0 or (postern_relay_gaps_total > 0 unless postern_relay_gaps_total offset 15m)
        labels: {severity: ticket}
        annotations: {summary: "Relay {{ $labels.slot }} found a gap. Its log says whether the outbox covered it."}
      - alert: PosternRowsParked
        expr: max by (slot) (postern_relay_parked_oldest_seconds) > 900
        labels: {severity: ticket}
        annotations: {summary: "Relay {{ $labels.slot }} has had a row parked for {{ $value | humanizeDuration }}."}

  - name: postern-consumer
    rules:
      - alert: PosternConsumerPaused
        expr: max by (consumer) (postern_consumer_paused) == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Consumer {{ $labels.consumer }} is waiting something out."}
      - alert: PosternEventsRefused
        expr: sum by (consumer, reason) (increase(postern_consumer_refused_total[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Consumer {{ $labels.consumer }} refuses events: {{ $labels.reason }}."}

  # These come from the console, which also sees a relay or a consumer that is not running.
  - name: postern-pipeline
    rules:
      - alert: PosternPipelineStuck
        expr: postern_pipeline_problems{level=~"down|stuck"} > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A part of the pipeline is {{ $labels.level }}. Run postern status."}
      - alert: PosternGroupBehind
        expr: postern_pipeline_group_lag_records > 10000
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Group {{ $labels.group }} has {{ $value | humanize }} records to read."}
      - alert: PosternRecordsParked
        expr: postern_pipeline_parked_oldest_seconds{owner=~"consumer:.*"} > 900
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.owner }} has had an event parked for {{ $value | humanizeDuration }}."}
