# Alert rules for graylink. Test them with: promtool test rules alerts_test.yml
#
# A finding has already passed graylink's own hysteresis, so `for` is short. A finding that was
# silenced in graylink raises nothing here.
groups:
  - name: graylink-fabric
    rules:
      - alert: GraylinkLinkFault
        expr: >
          graylink_finding_confidence_ratio{kind="link"} >= 0.9
          unless graylink_finding_silenced == 1
          unless ignoring (cause) graylink_finding_info{cause="congestion"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Link {{ $labels.from }} → {{ $labels.to }} is at fault: {{ $labels.symptom }}"
          description: The hub's page has the evidence, any other suspects and the next steps.

      - alert: GraylinkDeviceFault
        expr: >
          graylink_finding_confidence_ratio{kind!="link", symptom!~"absent|straggler"} >= 0.9
          unless graylink_finding_silenced == 1
          unless ignoring (cause) graylink_finding_info{cause="congestion"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} is at fault: {{ $labels.symptom }}"
          description: The hub's page has the evidence, any other suspects and the next steps.

      - alert: GraylinkCongestion
        expr: >
          graylink_finding_info{cause="congestion"}
          unless ignoring (cause) graylink_finding_silenced == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Traffic has queued at {{ or $labels.from $labels.name }} for 15 minutes"
          description: The hardware is sound. Look at the jobs' placement and the ECMP hash.

      - alert: GraylinkStraggler
        expr: >
          graylink_finding_confidence_ratio{symptom="straggler"} >= 0.9
          unless graylink_finding_silenced == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A job's rank on {{ $labels.name }} holds the others up"
          description: The network is not at fault. Tell the job's owner.

      - alert: GraylinkHostSilent
        expr: >
          graylink_finding_confidence_ratio{symptom="absent"}
          unless graylink_finding_silenced == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.name }} does not report"
          description: Nothing is known against its links. Check the host and the agent's log.

  - name: graylink-itself
    rules:
      - alert: GraylinkHubDown
        expr: absent(graylink_verdict_time_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No graylink hub is being scraped, so no fault would be reported

      # This compares no clocks.
      - alert: GraylinkVerdictStale
        expr: >
          changes(graylink_verdict_time_seconds[5m]) == 0
          and graylink_verdict_time_seconds
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The hub answers, but its verdict has stopped changing

      - alert: GraylinkLinksUnobserved
        expr: >
          sum without (state) (graylink_links{state="unobserved"})
          / sum without (state) (graylink_links) > 0.25
          or sum without (status) (graylink_status{status="unknown"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the links have too little evidence to judge"

      - alert: GraylinkStoreDown
        expr: graylink_hub_store_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The hub cannot write to its database

      - alert: GraylinkAgentsTroubled
        expr: graylink_agents{state="troubled"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Agents that stall, or cannot run a sensor: {{ $value }}"
          description: The hub's page names them and says why.

      # A failed call is tried again at least once a minute.
      - alert: GraylinkWebhookFailing
        expr: increase(graylink_hub_webhook_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The hub cannot call its webhook

      - alert: GraylinkWebhookCallsLost
        expr: increase(graylink_hub_webhook_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Findings did not reach the webhook

      - alert: GraylinkReportsDropped
        expr: count(increase(graylink_agent_dropped_reports_total[10m]) > 0)
        labels: {severity: warning}
        annotations:
          summary: "Agents are dropping reports that the hub did not take: {{ $value }}"

      - alert: GraylinkEventsLost
        expr: >
          sum without (outcome)
          (increase(graylink_otlp_items_total{signal="logs", outcome!="accepted"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Findings did not reach the OTLP receiver
