# Generated from config/chart by `make generate`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: retrytopologies.retrytopology.dev
spec:
  group: retrytopology.dev
  names:
    kind: RetryTopology
    plural: retrytopologies
    shortNames:
    - rt
    singular: retrytopology
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.queue
      name: Queue
      type: string
    - jsonPath: .status.schedule
      name: Schedule
      type: string
    - jsonPath: .status.parked
      name: Parked
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A RabbitMQ queue whose failed messages are retried after each
          delay, and then parked.
        properties:
          spec:
            description: A RabbitMQ queue whose failed messages are retried after
              each delay, and then parked.
            properties:
              bindings:
                description: 'The exchanges that feed the work queue: at most 256
                  bindings, counting each routing key.'
                items:
                  properties:
                    exchange:
                      description: The exchange's name. The operator never deletes
                        it.
                      maxLength: 255
                      minLength: 1
                      type: string
                    headers:
                      description: The headers to match on a headers exchange. Values
                        are strings, whole numbers or booleans.
                      minProperties: 1
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    keepUnroutable:
                      description: Keep messages that match no binding of this exchange
                        in the queue <exchange>.unroutable. The operator never deletes
                        that queue.
                      type: boolean
                    match:
                      description: Whether all of the headers must match, which is
                        the default, or any.
                      enum:
                      - all
                      - any
                      type: string
                    routingKeys:
                      description: The keys of a direct exchange, or the patterns
                        of a topic exchange.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    type:
                      description: With a type, the exchange is created if it is absent.
                        Without one, the operator waits for it.
                      enum:
                      - direct
                      - topic
                      - fanout
                      - headers
                      type: string
                  required:
                  - exchange
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .exchange
                    message: must not be '.' or '..', or contain control characters;
                      choose another name
                    rule: '!(self.exchange in [''.'', ''..'']) && !self.exchange.matches(''[\\x00-\\x1f\\x7f-\\x9f]'')'
                  - fieldPath: .exchange
                    message: must be at most 230 bytes, so that the names derived
                      from it fit in 255; choose a shorter name
                    rule: '!has(self.keepUnroutable) || !self.keepUnroutable || size(bytes(self.exchange))
                      <= 230'
                  - fieldPath: .routingKeys
                    message: a routing key with '~' would break the broker's list
                      of bindings; leave it out, and let the application bind it
                    rule: '!has(self.routingKeys) || self.routingKeys.all(key, !key.contains(''~''))'
                  - message: set either routingKeys or headers, not both
                    rule: '!has(self.routingKeys) || !has(self.headers)'
                  - message: match needs headers; add them, or remove match
                    rule: '!has(self.match) || has(self.headers)'
                  - message: a direct or topic exchange needs routingKeys ('#' matches
                      all on a topic), a headers exchange needs headers, and a fanout
                      exchange takes neither
                    rule: '!has(self.type) || (has(self.routingKeys) == (self.type
                      in [''direct'', ''topic'']) && has(self.headers) == (self.type
                      == ''headers''))'
                maxItems: 256
                type: array
                x-kubernetes-validations:
                - message: at most 256 bindings are allowed, counting each routing
                    key; use topic patterns
                  rule: 'size(self) == 0 || self.map(b, has(b.routingKeys) ? size(b.routingKeys)
                    : 1).sum() <= 256'
              connection:
                description: Where the broker is, and how to log in. Set exactly one
                  of secretRef and clusterRef.
                properties:
                  clusterRef:
                    description: A RabbitmqCluster of the RabbitMQ cluster operator.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      namespace:
                        description: By default this resource's own. An object elsewhere
                          must list this namespace in its annotation retrytopology.dev/allowed-namespaces.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  secretRef:
                    description: 'A Secret with uri (the management URL), username
                      and password. Optional keys: ca.crt, tls.crt, tls.key, serverName
                      and amqpUri. The annotations retrytopology.dev/uri, username,
                      username-key and password-key stand in for keys that it lacks.'
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      namespace:
                        description: By default this resource's own. An object elsewhere
                          must list this namespace in its annotation retrytopology.dev/allowed-namespaces.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of secretRef and clusterRef
                  rule: has(self.secretRef) != has(self.clusterRef)
              deletionPolicy:
                default: Retain
                description: What deleting this resource does on the broker. Retain
                  leaves a working topology. DeleteIfEmpty removes it only if no queue
                  has a message or a consumer. Delete removes it with its messages.
                enum:
                - Retain
                - DeleteIfEmpty
                - Delete
                type: string
              parking:
                default: {}
                description: The queue that keeps messages which ran out of retries,
                  expired, or crashed their consumers.
                properties:
                  name:
                    description: By default <queue>.parked. An existing quorum queue
                      is adopted. Immutable.
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 241 bytes, so that the names derived
                        from it fit in 255; choose a shorter name
                      rule: size(bytes(self)) <= 241
                    - message: must not be '.' or '..', or contain control characters;
                        choose another name
                      rule: '!(self in [''.'', ''..'']) && !self.matches(''[\\x00-\\x1f\\x7f-\\x9f]'')'
                    - message: names that start with 'amq.' or end in '.unroutable'
                        are reserved; choose another name
                      rule: '!self.startsWith(''amq.'') && !self.endsWith(''.unroutable'')'
                type: object
              queue:
                default:
                  arguments: {}
                  type: quorum
                description: The work queue, which consumers read.
                properties:
                  arguments:
                    default: {}
                    description: Queue arguments, for what no policy can express,
                      such as x-single-active-consumer and x-max-priority. Immutable.
                    properties:
                      x-consumer-timeout:
                        description: x-consumer-timeout is not allowed here; set queue.consumerTimeout
                          in its place.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-consumer-timeout is not allowed here; set queue.consumerTimeout
                            in its place
                          rule: "false"
                      x-dead-letter-exchange:
                        description: x-dead-letter-exchange is not allowed here; remove
                          it, as the operator routes dead letters.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-dead-letter-exchange is not allowed here; remove
                            it, as the operator routes dead letters
                          rule: "false"
                      x-dead-letter-routing-key:
                        description: x-dead-letter-routing-key is not allowed here;
                          remove it, as retries keep their routing key.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-dead-letter-routing-key is not allowed here;
                            remove it, as retries keep their routing key
                          rule: "false"
                      x-dead-letter-strategy:
                        description: x-dead-letter-strategy is not allowed here; remove
                          it, as the operator sets it.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-dead-letter-strategy is not allowed here; remove
                            it, as the operator sets it
                          rule: "false"
                      x-delivery-limit:
                        description: x-delivery-limit is not allowed here; set queue.deliveryLimit
                          in its place.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-delivery-limit is not allowed here; set queue.deliveryLimit
                            in its place
                          rule: "false"
                      x-expires:
                        description: x-expires is not allowed here; remove it, as
                          it would delete the queue with its messages.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-expires is not allowed here; remove it, as it
                            would delete the queue with its messages
                          rule: "false"
                      x-max-length:
                        description: x-max-length is not allowed here; set queue.maxLength
                          in its place.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-max-length is not allowed here; set queue.maxLength
                            in its place
                          rule: "false"
                      x-max-length-bytes:
                        description: x-max-length-bytes is not allowed here; set queue.maxLengthBytes
                          in its place.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-max-length-bytes is not allowed here; set queue.maxLengthBytes
                            in its place
                          rule: "false"
                      x-max-priority:
                        description: The highest message priority. Classic queues
                          only.
                        maximum: 255
                        minimum: 1
                        type: integer
                      x-message-ttl:
                        description: x-message-ttl is not allowed here; set queue.messageTtl
                          in its place.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-message-ttl is not allowed here; set queue.messageTtl
                            in its place
                          rule: "false"
                      x-overflow:
                        description: x-overflow is not allowed here; remove it, as
                          a full queue always refuses publishes.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-overflow is not allowed here; remove it, as a
                            full queue always refuses publishes
                          rule: "false"
                      x-queue-leader-locator:
                        description: x-queue-leader-locator is not allowed here; move
                          it to queue.extraPolicy, without the x-.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-queue-leader-locator is not allowed here; move
                            it to queue.extraPolicy, without the x-
                          rule: "false"
                      x-queue-mode:
                        description: x-queue-mode is not allowed here; move it to
                          queue.extraPolicy, without the x-.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-queue-mode is not allowed here; move it to queue.extraPolicy,
                            without the x-
                          rule: "false"
                      x-queue-type:
                        description: x-queue-type is not allowed here; set queue.type
                          in its place.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-queue-type is not allowed here; set queue.type
                            in its place
                          rule: "false"
                      x-queue-version:
                        description: x-queue-version is not allowed here; move it
                          to queue.extraPolicy, without the x-.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: x-queue-version is not allowed here; move it to
                            queue.extraPolicy, without the x-
                          rule: "false"
                      x-single-active-consumer:
                        description: Deliver to one consumer at a time.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: queue.arguments is immutable; create a new RetryTopology,
                        and bring the messages over with kubectl retry move
                      rule: self == oldSelf
                  consumerTimeout:
                    description: How long a consumer may keep a message unacknowledged
                      before the broker takes it back. Written like 30m or 2h.
                    pattern: ^([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write whole, non-negative numbers with units, largest
                        first, such as 500ms, 30s, 1m30s, 2h or 1d
                      rule: type(self) in [string] && size(self) > 1 && self.charAt(0)
                        != '-' && self.charAt(size(self) - 1) in ['s', 'm', 'h', 'd']
                    - message: must be at most 365d, and written like 500ms, 30s,
                        1m30s, 2h or 1d
                      rule: '!(type(self) in [string] && size(self) > 1 && self.charAt(0)
                        != ''-'' && self.charAt(size(self) - 1) in [''s'', ''m'',
                        ''h'', ''d'']) || [1, 2].exists(i, size(self) > i && self.charAt(i)
                        == ''d'') || ([3].exists(i, size(self) > i && self.charAt(i)
                        == ''d'') ? self <= ''365d'' : self.charAt(size(self) - 1)
                        != ''d'' && duration(self) <= duration(''8760h''))'
                  deliveryLimit:
                    description: How many requeues and consumer crashes a message
                      may cause before it is parked. 20 by default. Quorum queues
                      only.
                    format: int64
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  dropPolicyKeys:
                    description: 'When adopting: settings now in force that may end
                      or change, by their policy keys. The broker applies one policy
                      per queue, so each of its keys must be carried by this spec
                      or listed here. List overflow to let a full queue refuse publishes
                      where it dropped its oldest message.'
                    items:
                      type: string
                    maxItems: 32
                    type: array
                  extraPolicy:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: More keys for the work queue's policy, such as federation-upstream-set.
                      Keys that the operator sets, keys that the queue's type lacks,
                      and expires are refused.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: dead-letter-exchange is not allowed here; remove it,
                        as the operator routes dead letters
                      rule: '!(''dead-letter-exchange'' in self)'
                    - message: dead-letter-routing-key is not allowed here; remove
                        it, as retries keep their routing key
                      rule: '!(''dead-letter-routing-key'' in self)'
                    - message: dead-letter-strategy is not allowed here; remove it,
                        as the operator sets it
                      rule: '!(''dead-letter-strategy'' in self)'
                    - message: overflow is not allowed here; remove it, as a full
                        queue always refuses publishes
                      rule: '!(''overflow'' in self)'
                    - message: expires is not allowed here; remove it, as it would
                        delete the queue with its messages
                      rule: '!(''expires'' in self)'
                    - message: delivery-limit is not allowed here; set queue.deliveryLimit
                        in its place
                      rule: '!(''delivery-limit'' in self)'
                    - message: message-ttl is not allowed here; set queue.messageTtl
                        in its place
                      rule: '!(''message-ttl'' in self)'
                    - message: max-length is not allowed here; set queue.maxLength
                        in its place
                      rule: '!(''max-length'' in self)'
                    - message: max-length-bytes is not allowed here; set queue.maxLengthBytes
                        in its place
                      rule: '!(''max-length-bytes'' in self)'
                    - message: consumer-timeout is not allowed here; set queue.consumerTimeout
                        in its place
                      rule: '!(''consumer-timeout'' in self)'
                  maxLength:
                    description: The queue refuses publishes while it holds this many
                      ready messages.
                    format: int64
                    minimum: 1
                    type: integer
                  maxLengthBytes:
                    description: The queue refuses publishes while its ready messages
                      take this many bytes.
                    format: int64
                    minimum: 1
                    type: integer
                  messageTtl:
                    description: A message that waits longer than this for a consumer
                      is parked. Written like 30s, 1m30s, 2h or 1d.
                    pattern: ^([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write whole, non-negative numbers with units, largest
                        first, such as 500ms, 30s, 1m30s, 2h or 1d
                      rule: type(self) in [string] && size(self) > 1 && self.charAt(0)
                        != '-' && self.charAt(size(self) - 1) in ['s', 'm', 'h', 'd']
                    - message: must be at most 365d, and written like 500ms, 30s,
                        1m30s, 2h or 1d
                      rule: '!(type(self) in [string] && size(self) > 1 && self.charAt(0)
                        != ''-'' && self.charAt(size(self) - 1) in [''s'', ''m'',
                        ''h'', ''d'']) || [1, 2].exists(i, size(self) > i && self.charAt(i)
                        == ''d'') || ([3].exists(i, size(self) > i && self.charAt(i)
                        == ''d'') ? self <= ''365d'' : self.charAt(size(self) - 1)
                        != ''d'' && duration(self) <= duration(''8760h''))'
                  name:
                    description: By default this resource's name. At most 233 bytes.
                      An existing queue is adopted. Immutable.
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 233 bytes, so that the names derived
                        from it fit in 255; choose a shorter name
                      rule: size(bytes(self)) <= 233
                    - message: must not be '.' or '..', or contain control characters;
                        choose another name
                      rule: '!(self in [''.'', ''..'']) && !self.matches(''[\\x00-\\x1f\\x7f-\\x9f]'')'
                    - message: names that start with 'amq.' or end in '.unroutable'
                        are reserved; choose another name
                      rule: '!self.startsWith(''amq.'') && !self.endsWith(''.unroutable'')'
                  type:
                    default: quorum
                    description: A classic queue cannot dead-letter at least once,
                      so a broker failure can lose a rejected message, and it has
                      no delivery limit. Immutable.
                    enum:
                    - quorum
                    - classic
                    type: string
                    x-kubernetes-validations:
                    - message: queue.type is immutable; create a new RetryTopology,
                        and bring the messages over with kubectl retry move
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - fieldPath: .deliveryLimit
                  message: 'a classic queue has no delivery limit; remove deliveryLimit,
                    or use type: quorum'
                  rule: self.type != 'classic' || !has(self.deliveryLimit)
                - fieldPath: .arguments
                  message: 'a quorum queue takes no x-max-priority; remove it, or
                    use type: classic'
                  rule: self.type != 'quorum' || !has(self.arguments.x__dash__max__dash__priority)
                - fieldPath: .extraPolicy
                  message: a quorum queue lacks each of ['max-age', 'stream-max-segment-size-bytes',
                    'initial-cluster-size', 'max-priority', 'queue-mode', 'queue-master-locator',
                    'single-active-consumer', 'ha-mode', 'ha-params', 'ha-sync-mode',
                    'ha-promote-on-shutdown', 'ha-promote-on-failure'], so the broker
                    would skip the whole policy; remove it from extraPolicy
                  rule: self.type != 'quorum' || !has(self.extraPolicy) || !['max-age',
                    'stream-max-segment-size-bytes', 'initial-cluster-size', 'max-priority',
                    'queue-mode', 'queue-master-locator', 'single-active-consumer',
                    'ha-mode', 'ha-params', 'ha-sync-mode', 'ha-promote-on-shutdown',
                    'ha-promote-on-failure'].exists(key, key in self.extraPolicy)
                - fieldPath: .extraPolicy
                  message: a classic queue lacks each of ['max-age', 'stream-max-segment-size-bytes',
                    'initial-cluster-size', 'delivery-limit', 'dead-letter-strategy',
                    'max-in-memory-length', 'max-in-memory-bytes', 'target-group-size',
                    'selector-fields', 'selector-field-max-bytes'], so the broker
                    would skip the whole policy; remove it from extraPolicy
                  rule: self.type != 'classic' || !has(self.extraPolicy) || !['max-age',
                    'stream-max-segment-size-bytes', 'initial-cluster-size', 'delivery-limit',
                    'dead-letter-strategy', 'max-in-memory-length', 'max-in-memory-bytes',
                    'target-group-size', 'selector-fields', 'selector-field-max-bytes'].exists(key,
                    key in self.extraPolicy)
              retry:
                default:
                  trigger: Reject
                description: How often a failed message is retried, and when. By default
                  after 5s, 30s and 5m.
                properties:
                  backoff:
                    description: Exponential delays, in place of a list.
                    properties:
                      initial:
                        description: The first delay, written like 500ms, 30s or 1m30s.
                        pattern: ^([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: write whole, non-negative numbers with units, largest
                            first, such as 500ms, 30s, 1m30s, 2h or 1d
                          rule: type(self) in [string] && size(self) > 1 && self.charAt(0)
                            != '-' && self.charAt(size(self) - 1) in ['s', 'm', 'h',
                            'd']
                        - message: must be at most 365d, and written like 500ms, 30s,
                            1m30s, 2h or 1d
                          rule: '!(type(self) in [string] && size(self) > 1 && self.charAt(0)
                            != ''-'' && self.charAt(size(self) - 1) in [''s'', ''m'',
                            ''h'', ''d'']) || [1, 2].exists(i, size(self) > i && self.charAt(i)
                            == ''d'') || ([3].exists(i, size(self) > i && self.charAt(i)
                            == ''d'') ? self <= ''365d'' : self.charAt(size(self)
                            - 1) != ''d'' && duration(self) <= duration(''8760h''))'
                      max:
                        description: No delay is longer than this.
                        pattern: ^([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: write whole, non-negative numbers with units, largest
                            first, such as 500ms, 30s, 1m30s, 2h or 1d
                          rule: type(self) in [string] && size(self) > 1 && self.charAt(0)
                            != '-' && self.charAt(size(self) - 1) in ['s', 'm', 'h',
                            'd']
                        - message: must be at most 365d, and written like 500ms, 30s,
                            1m30s, 2h or 1d
                          rule: '!(type(self) in [string] && size(self) > 1 && self.charAt(0)
                            != ''-'' && self.charAt(size(self) - 1) in [''s'', ''m'',
                            ''h'', ''d'']) || [1, 2].exists(i, size(self) > i && self.charAt(i)
                            == ''d'') || ([3].exists(i, size(self) > i && self.charAt(i)
                            == ''d'') ? self <= ''365d'' : self.charAt(size(self)
                            - 1) != ''d'' && duration(self) <= duration(''8760h''))'
                      multiplier:
                        default: 2
                        description: Each delay is this many times the one before.
                        format: double
                        minimum: 1
                        type: number
                      retries:
                        description: How many retries, at most 32.
                        format: int64
                        maximum: 32
                        minimum: 0
                        type: integer
                    required:
                    - initial
                    - retries
                    type: object
                  bindings:
                    description: Exchanges that consumers already publish their retries
                      to. Republish only.
                    items:
                      properties:
                        exchange:
                          description: The exchange's name. The operator never deletes
                            it.
                          maxLength: 255
                          minLength: 1
                          type: string
                        headers:
                          description: The headers to match on a headers exchange.
                            Values are strings, whole numbers or booleans.
                          minProperties: 1
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        keepUnroutable:
                          description: Keep messages that match no binding of this
                            exchange in the queue <exchange>.unroutable. The operator
                            never deletes that queue.
                          type: boolean
                        match:
                          description: Whether all of the headers must match, which
                            is the default, or any.
                          enum:
                          - all
                          - any
                          type: string
                        routingKeys:
                          description: The keys of a direct exchange, or the patterns
                            of a topic exchange.
                          items:
                            maxLength: 255
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                        type:
                          description: With a type, the exchange is created if it
                            is absent. Without one, the operator waits for it.
                          enum:
                          - direct
                          - topic
                          - fanout
                          - headers
                          type: string
                      required:
                      - exchange
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .exchange
                        message: must not be '.' or '..', or contain control characters;
                          choose another name
                        rule: '!(self.exchange in [''.'', ''..'']) && !self.exchange.matches(''[\\x00-\\x1f\\x7f-\\x9f]'')'
                      - fieldPath: .exchange
                        message: must be at most 230 bytes, so that the names derived
                          from it fit in 255; choose a shorter name
                        rule: '!has(self.keepUnroutable) || !self.keepUnroutable ||
                          size(bytes(self.exchange)) <= 230'
                      - fieldPath: .routingKeys
                        message: a routing key with '~' would break the broker's list
                          of bindings; leave it out, and let the application bind
                          it
                        rule: '!has(self.routingKeys) || self.routingKeys.all(key,
                          !key.contains(''~''))'
                      - message: set either routingKeys or headers, not both
                        rule: '!has(self.routingKeys) || !has(self.headers)'
                      - message: match needs headers; add them, or remove match
                        rule: '!has(self.match) || has(self.headers)'
                      - message: a direct or topic exchange needs routingKeys ('#'
                          matches all on a topic), a headers exchange needs headers,
                          and a fanout exchange takes neither
                        rule: '!has(self.type) || (has(self.routingKeys) == (self.type
                          in [''direct'', ''topic'']) && has(self.headers) == (self.type
                          == ''headers''))'
                    maxItems: 256
                    type: array
                    x-kubernetes-validations:
                    - message: at most 256 bindings are allowed, counting each routing
                        key; use topic patterns
                      rule: 'size(self) == 0 || self.map(b, has(b.routingKeys) ? size(b.routingKeys)
                        : 1).sum() <= 256'
                  delays:
                    description: 'One delay per retry, written like 500ms, 30s, 1m30s,
                      2h or 1d: at most 32, each at most 365d. By default [5s, 30s,
                      5m]. An empty list parks on the first failure.'
                    items:
                      pattern: ^([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write whole, non-negative numbers with units, largest
                          first, such as 500ms, 30s, 1m30s, 2h or 1d
                        rule: type(self) in [string] && size(self) > 1 && self.charAt(0)
                          != '-' && self.charAt(size(self) - 1) in ['s', 'm', 'h',
                          'd']
                      - message: must be at most 365d, and written like 500ms, 30s,
                          1m30s, 2h or 1d
                        rule: '!(type(self) in [string] && size(self) > 1 && self.charAt(0)
                          != ''-'' && self.charAt(size(self) - 1) in [''s'', ''m'',
                          ''h'', ''d'']) || [1, 2].exists(i, size(self) > i && self.charAt(i)
                          == ''d'') || ([3].exists(i, size(self) > i && self.charAt(i)
                          == ''d'') ? self <= ''365d'' : self.charAt(size(self) -
                          1) != ''d'' && duration(self) <= duration(''8760h''))'
                    maxItems: 256
                    type: array
                    x-kubernetes-validations:
                    - message: at most 32 delays are allowed; use fewer, longer ones
                      rule: size(self) <= 32
                  trigger:
                    default: Reject
                    description: 'How a consumer asks for a retry. Reject: it rejects
                      the message without requeueing. Republish: it publishes the
                      message to <queue>.retry with the header x-retry-count, then
                      acks, and a rejection parks at once.'
                    enum:
                    - Reject
                    - Republish
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set either delays or backoff, not both
                  rule: '!has(self.delays) || !has(self.backoff)'
                - fieldPath: .bindings
                  message: 'retry.bindings needs trigger: Republish; set that, or
                    remove them'
                  rule: self.trigger == 'Republish' || !has(self.bindings) || size(self.bindings)
                    == 0
              suspend:
                default: false
                description: 'Leave the broker alone: no changes, no repairs, and
                  no removal on deletion. Retries go on.'
                type: boolean
              vhost:
                default: /
                description: The virtual host, which must exist. Immutable.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: vhost is immutable; create a new RetryTopology, and bring
                    the messages over with kubectl retry move
                  rule: self == oldSelf
                - message: must not be '.' or '..', or contain control characters;
                    choose another name
                  rule: '!(self in [''.'', ''..'']) && !self.matches(''[\\x00-\\x1f\\x7f-\\x9f]'')'
            required:
            - connection
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the operator last saw on the broker.
            properties:
              appliedGeneration:
                description: The last generation that was carried out on the broker.
                format: int64
                type: integer
              blockedBy:
                description: The RetryTopology, as namespace/name, that has or had
                  the queues which this one asks for.
                type: string
              conditions:
                description: Ready is the summary. Reconciling is present while a
                  problem may pass by itself, and Stalled while a person must act.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              draining:
                description: Wait queues that have left the schedule, and stay until
                  they are empty.
                items:
                  type: string
                type: array
              holdsDeadLetters:
                description: True while a queue holds dead letters that do not move
                  on.
                type: boolean
              lastHandledReconcileAt:
                description: The last value of the annotation retrytopology.dev/reconcile-at
                  that led to a pass.
                type: string
              observedGeneration:
                default: -1
                description: The generation that the conditions describe, or -1 before
                  the operator has seen the resource.
                format: int64
                type: integer
              parked:
                description: The number of parked messages, absent when the broker
                  gave none. It never affects Ready.
                format: int64
                minimum: 0
                type: integer
              queue:
                description: The name of the work queue.
                type: string
              schedule:
                description: The delays, for display.
                type: string
              unfinished:
                description: 'Work on the broker that has begun and not ended: Build
                  or Removal.'
                enum:
                - Build
                - Removal
                type: string
              warnings:
                description: What users should know, though it does not affect Ready.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: RetryTopology
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.queue.name
          message: queue.name is immutable; create a new RetryTopology, and bring
            the messages over with kubectl retry move
          rule: '(has(self.spec.queue.name) ? self.spec.queue.name : self.metadata.name)
            == (has(oldSelf.spec.queue.name) ? oldSelf.spec.queue.name : oldSelf.metadata.name)'
        - fieldPath: .spec.parking.name
          message: parking.name is immutable; create a new RetryTopology, and bring
            the messages over with kubectl retry move
          rule: '(has(self.spec.queue.name) ? self.spec.queue.name : self.metadata.name)
            != (has(oldSelf.spec.queue.name) ? oldSelf.spec.queue.name : oldSelf.metadata.name)
            || (has(self.spec.parking.name) ? self.spec.parking.name : (has(self.spec.queue.name)
            ? self.spec.queue.name : self.metadata.name) + ''.parked'') == (has(oldSelf.spec.parking.name)
            ? oldSelf.spec.parking.name : (has(oldSelf.spec.queue.name) ? oldSelf.spec.queue.name
            : oldSelf.metadata.name) + ''.parked'')'
        - fieldPath: .spec.parking.name
          message: parking.name must differ from the work queue's name
          rule: '(has(self.spec.parking.name) ? self.spec.parking.name : (has(self.spec.queue.name)
            ? self.spec.queue.name : self.metadata.name) + ''.parked'') != (has(self.spec.queue.name)
            ? self.spec.queue.name : self.metadata.name)'
        - fieldPath: .spec.queue.name
          message: 'queue.name defaults to metadata.name: must be at most 233 bytes,
            so that the names derived from it fit in 255; choose a shorter name'
          rule: has(self.spec.queue.name) || size(self.metadata.name) <= 233
        - fieldPath: .spec.queue.name
          message: 'queue.name defaults to metadata.name: names that start with ''amq.''
            or end in ''.unroutable'' are reserved; choose another name'
          rule: has(self.spec.queue.name) || !self.metadata.name.startsWith('amq.')
            && !self.metadata.name.endsWith('.unroutable')
    served: true
    storage: true
    subresources:
      status: {}
