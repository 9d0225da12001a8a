# `max by` drops the pod's labels, so that a new leader does not make a new alert.
groups:
  - name: retry-topology
    rules:
      - alert: RetryTopologyMessagesParked
        expr: max by (namespace, name) (retrytopology_messages{state="parked"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Messages are parked.
          description: >-
            {{ $labels.namespace }}/{{ $labels.name }} has {{ $value | humanize }} parked.
            They stay there until someone replays or removes them.

      # The broker tries a held message again every three minutes, so this is three failed tries.
      - alert: RetryTopologyDeadLettersHeld
        expr: max by (namespace, name) (retrytopology_messages{state="held"}) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The broker cannot move dead letters on.
          description: >-
            {{ $labels.namespace }}/{{ $labels.name }} has {{ $value | humanize }} held.
            The next queue is full, unavailable or not bound.

      - alert: RetryTopologyRequeueLoop
        expr: max by (namespace, name) (retrytopology_requeue_loop) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Consumers put messages back for ever, so they are never parked.
          description: >-
            A consumer of {{ $labels.namespace }}/{{ $labels.name }} nacks with requeue, or hangs past the consumer timeout.
            Reject or nack with requeue=false, and time the handler out in the consumer.

      - alert: RetryTopologyNoConsumers
        expr: |
          max by (namespace, name) (retrytopology_messages{state="ready"}) > 0
          and max by (namespace, name) (retrytopology_consumers) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A work queue has a backlog and no consumer.
          description: "{{ $labels.namespace }}/{{ $labels.name }} has {{ $value | humanize }} ready and no consumer."

      - alert: RetryTopologyNotReady
        expr: max by (namespace, name) (retrytopology_ready) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A RetryTopology is not Ready.
          description: "For the cause, run: kubectl describe rt -n {{ $labels.namespace }} {{ $labels.name }}"

      - alert: RetryOperatorAbsent
        expr: absent(retrytopology_leader == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No retry-operator is leading, or none is being scraped.
          description: Retries go on, but drift is not repaired and the other alerts of this group cannot fire.
