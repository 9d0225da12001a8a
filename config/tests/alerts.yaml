# For `promtool test rules`.
rule_files: [../chart/files/alerts.yaml]
tests:
  - name: parked messages alert once through a change of leader, until they are replayed
    interval: 1m
    input_series:
      - series: retrytopology_messages{namespace="shop", name="orders", state="parked", pod="a"}
        values: 3x3 stale
      - series: retrytopology_messages{namespace="shop", name="orders", state="parked", pod="b"}
        values: _x3 3x5 0x5
      - series: retrytopology_messages{namespace="bank", name="orders", state="parked", pod="a"}
        values: 0x15
      - series: retrytopology_messages{namespace="bank", name="orders", state="waiting", pod="a"}
        values: 9x15
    alert_rule_test:
      - {alertname: RetryTopologyMessagesParked, eval_time: 4m}
      - alertname: RetryTopologyMessagesParked
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: shop, name: orders, severity: warning}
            exp_annotations:
              summary: Messages are parked.
              description: shop/orders has 3 parked. They stay there until someone replays or removes them.
      - {alertname: RetryTopologyMessagesParked, eval_time: 10m}

  - name: held dead letters alert unless the broker moves them on
    interval: 1m
    input_series:
      - series: retrytopology_messages{namespace="shop", name="stuck", state="held"}
        values: 2x12
      - series: retrytopology_messages{namespace="shop", name="passing", state="held"}
        values: 5x3 0 5x7
    alert_rule_test:
      - {alertname: RetryTopologyDeadLettersHeld, eval_time: 9m}
      - alertname: RetryTopologyDeadLettersHeld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {namespace: shop, name: stuck, severity: critical}
            exp_annotations:
              summary: The broker cannot move dead letters on.
              description: shop/stuck has 2 held. The next queue is full, unavailable or not bound.

  - name: a requeue loop alerts unless it ends
    interval: 1m
    input_series:
      - {series: 'retrytopology_requeue_loop{namespace="shop", name="looping"}', values: 1x12}
      - {series: 'retrytopology_requeue_loop{namespace="shop", name="mended"}', values: 1x5 0x7}
    alert_rule_test:
      - {alertname: RetryTopologyRequeueLoop, eval_time: 9m}
      - alertname: RetryTopologyRequeueLoop
        eval_time: 10m
        exp_alerts:
          - exp_labels: {namespace: shop, name: looping, severity: warning}
            exp_annotations:
              summary: Consumers put messages back for ever, so they are never parked.
              description: >-
                A consumer of shop/looping nacks with requeue, or hangs past the consumer timeout.
                Reject or nack with requeue=false, and time the handler out in the consumer.

  - name: a backlog alerts only when it is known to have no consumer
    interval: 1m
    input_series:
      - {series: 'retrytopology_messages{namespace="shop", name="abandoned", state="ready"}', values: 40x20}
      - {series: 'retrytopology_consumers{namespace="shop", name="abandoned"}', values: 0x20}
      - {series: 'retrytopology_messages{namespace="shop", name="busy", state="ready"}', values: 40x20}
      - {series: 'retrytopology_consumers{namespace="shop", name="busy"}', values: 2x20}
      - {series: 'retrytopology_messages{namespace="shop", name="idle", state="ready"}', values: 0x20}
      - {series: 'retrytopology_consumers{namespace="shop", name="idle"}', values: 0x20}
      - {series: 'retrytopology_messages{namespace="shop", name="no-statistics", state="ready"}', values: 40x20}
    alert_rule_test:
      - {alertname: RetryTopologyNoConsumers, eval_time: 14m}
      - alertname: RetryTopologyNoConsumers
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: shop, name: abandoned, severity: warning}
            exp_annotations:
              summary: A work queue has a backlog and no consumer.
              description: shop/abandoned has 40 ready and no consumer.

  - name: a topology alerts while it stays not Ready
    interval: 1m
    input_series:
      - {series: 'retrytopology_ready{namespace="shop", name="broken"}', values: 0x20}
      - {series: 'retrytopology_ready{namespace="shop", name="recovered"}', values: 0x10 1x10}
      - {series: 'retrytopology_ready{namespace="shop", name="suspended"}', values: 0x10 stale}
    alert_rule_test:
      - {alertname: RetryTopologyNotReady, eval_time: 14m}
      - alertname: RetryTopologyNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: shop, name: broken, severity: warning}
            exp_annotations:
              summary: A RetryTopology is not Ready.
              description: "For the cause, run: kubectl describe rt -n shop broken"

  - name: a standby alone does not count as an operator
    interval: 1m
    input_series:
      - {series: 'retrytopology_leader{pod="a"}', values: 1x14 stale}
      - {series: 'retrytopology_leader{pod="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: RetryOperatorAbsent, eval_time: 24m}
      - alertname: RetryOperatorAbsent
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No retry-operator is leading, or none is being scraped.
              description: Retries go on, but drift is not repaired and the other alerts of this group cannot fire.
