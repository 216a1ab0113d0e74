groups:
  - name: kcompat
    rules:
      # Uses the timestamp, because increase() would miss the first reset of each series.
      - alert: KcompatCounterReset
        expr: time() - kcompat_last_reset_timestamp_seconds < 600
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.counter }} was reset on {{ $labels.instance }} by
            {{ if $labels.source_lid }}LID {{ $labels.source_lid }}{{ else }}{{ $labels.comm }}{{ end }}
      - alert: KcompatCounterSaturated
        expr: kcompat_saturated == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.counter }}, as read on {{ $labels.instance }}, has stopped at its maximum"
      - alert: KcompatEventsLost
        expr: increase(kcompat_lost_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.probe }} calls on {{ $labels.instance }} were not recorded: {{ $labels.cause }}"
