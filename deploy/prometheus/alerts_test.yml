rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: only a confident, unsilenced fault of the hardware pages
    interval: 1m
    input_series:
      - {series: 'graylink_finding_confidence_ratio{kind="link", symptom="loss", from="leaf1", to="spine2"}', values: 0.999x20}
      - {series: 'graylink_finding_silenced{kind="link", symptom="loss", from="leaf1", to="spine2"}', values: 0x20}
      # Its cause is learned late, which must not make it a new alert.
      - {series: 'graylink_finding_info{kind="link", symptom="loss", from="leaf1", to="spine2", cause="undetermined"}', values: 1x4 stale}
      - {series: 'graylink_finding_info{kind="link", symptom="loss", from="leaf1", to="spine2", cause="corruption"}', values: _x5 1x15}
      - {series: 'graylink_finding_confidence_ratio{kind="link", symptom="loss", from="weak", to="spine2"}', values: 0.8x20}
      - {series: 'graylink_finding_confidence_ratio{kind="link", symptom="loss", from="silenced", to="spine2"}', values: 1x20}
      - {series: 'graylink_finding_silenced{kind="link", symptom="loss", from="silenced", to="spine2"}', values: 1x20}
      - {series: 'graylink_finding_confidence_ratio{kind="link", symptom="delay", from="busy", to="spine2"}', values: 1x20}
      - {series: 'graylink_finding_info{kind="link", symptom="delay", from="busy", to="spine2", cause="congestion"}', values: 1x20}
      - {series: 'graylink_finding_confidence_ratio{kind="switch", symptom="delay", name="spine4"}', values: 1x20}
      - {series: 'graylink_finding_confidence_ratio{kind="host", symptom="absent", name="gpu7"}', values: 1x20}
      - {series: 'graylink_finding_confidence_ratio{kind="host", symptom="straggler", name="gpu8"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 0m, alertname: GraylinkLinkFault}
      - eval_time: 5m
        alertname: GraylinkLinkFault
        exp_alerts:
          - exp_labels: {severity: critical, kind: link, symptom: loss, from: leaf1, to: spine2}
            exp_annotations:
              summary: "Link leaf1 → spine2 is at fault: loss"
              description: The hub's page has the evidence, any other suspects and the next steps.
      - eval_time: 5m
        alertname: GraylinkDeviceFault
        exp_alerts:
          - exp_labels: {severity: critical, kind: switch, symptom: delay, name: spine4}
            exp_annotations:
              summary: "The switch spine4 is at fault: delay"
              description: The hub's page has the evidence, any other suspects and the next steps.
      - {eval_time: 5m, alertname: GraylinkCongestion}
      - eval_time: 16m
        alertname: GraylinkCongestion
        exp_alerts:
          - exp_labels: {severity: info, kind: link, symptom: delay, from: busy, to: spine2, cause: congestion}
            exp_annotations:
              summary: Traffic has queued at busy for 15 minutes
              description: The hardware is sound. Look at the jobs' placement and the ECMP hash.
      - eval_time: 16m
        alertname: GraylinkStraggler
        exp_alerts:
          - exp_labels: {severity: info, kind: host, symptom: straggler, name: gpu8}
            exp_annotations:
              summary: A job's rank on gpu8 holds the others up
              description: The network is not at fault. Tell the job's owner.
      - eval_time: 6m
        alertname: GraylinkHostSilent
        exp_alerts:
          - exp_labels: {severity: warning, kind: host, symptom: absent, name: gpu7}
            exp_annotations:
              summary: The agent on gpu7 does not report
              description: Nothing is known against its links. Check the host and the agent's log.

  - name: a hub that runs, then hangs, then dies
    interval: 1m
    input_series:
      - {series: graylink_verdict_time_seconds, values: 0+60x14 900x15 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: GraylinkVerdictStale}
      - eval_time: 28m
        alertname: GraylinkVerdictStale
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The hub answers, but its verdict has stopped changing"}
      - {eval_time: 28m, alertname: GraylinkHubDown}
      - {eval_time: 34m, alertname: GraylinkVerdictStale}
      - eval_time: 34m
        alertname: GraylinkHubDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No graylink hub is being scraped, so no fault would be reported"}

  - name: blindness is not health
    interval: 1m
    input_series:
      - {series: 'graylink_links{instance="half", state="healthy"}', values: 50x40}
      - {series: 'graylink_links{instance="half", state="unobserved"}', values: 50x40}
      - {series: 'graylink_links{instance="fine", state="healthy"}', values: 99x40}
      - {series: 'graylink_links{instance="fine", state="unobserved"}', values: 1x40}
      - {series: 'graylink_status{instance="fine", status="unknown"}', values: 0x40}
      - {series: 'graylink_status{instance="empty", status="unknown"}', values: 1x40}
    alert_rule_test:
      - eval_time: 31m
        alertname: GraylinkLinksUnobserved
        exp_alerts:
          - exp_labels: {severity: warning, instance: half}
            exp_annotations: {summary: 50% of the links have too little evidence to judge}
          - exp_labels: {severity: warning, instance: empty}
            exp_annotations: {summary: 100% of the links have too little evidence to judge}

  - name: data that goes missing
    interval: 1m
    input_series:
      - {series: graylink_hub_store_up, values: 1x5 0x10}
      - {series: 'graylink_agent_dropped_reports_total{instance="a"}', values: 0x5 1+1x10}
      - {series: 'graylink_agent_dropped_reports_total{instance="b"}', values: 7x15}
      - {series: 'graylink_otlp_items_total{signal="logs", outcome="accepted"}', values: 0+1x15}
      - {series: 'graylink_otlp_items_total{signal="logs", outcome="dropped"}', values: 0x5 3x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: GraylinkStoreDown}
      - {eval_time: 5m, alertname: GraylinkReportsDropped}
      - {eval_time: 5m, alertname: GraylinkEventsLost}
      - eval_time: 10m
        alertname: GraylinkStoreDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The hub cannot write to its database}
      - eval_time: 10m
        alertname: GraylinkReportsDropped
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Agents are dropping reports that the hub did not take: 1"}
      - eval_time: 10m
        alertname: GraylinkEventsLost
        exp_alerts:
          - exp_labels: {severity: warning, signal: logs}
            exp_annotations: {summary: Findings did not reach the OTLP receiver}

  - name: agents in trouble and a webhook that fails
    interval: 1m
    input_series:
      - {series: 'graylink_agents{instance="a", state="troubled"}', values: 3x20}
      - {series: 'graylink_agents{instance="brief", state="troubled"}', values: 0x10 1x3 0x7}
      - {series: 'graylink_agents{instance="a", state="reporting"}', values: 9x20}
      - {series: 'graylink_hub_webhook_errors_total{instance="a"}', values: 0+1x20}
      - {series: 'graylink_hub_webhook_errors_total{instance="once"}', values: 0x10 1x10}
      - {series: 'graylink_hub_webhook_dropped_total{instance="a"}', values: 0x10 1x10}
    alert_rule_test:
      - eval_time: 16m
        alertname: GraylinkAgentsTroubled
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: troubled}
            exp_annotations:
              summary: "Agents that stall, or cannot run a sensor: 3"
              description: The hub's page names them and says why.
      - eval_time: 14m
        alertname: GraylinkWebhookFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The hub cannot call its webhook}
      - {eval_time: 9m, alertname: GraylinkWebhookCallsLost}
      - eval_time: 14m
        alertname: GraylinkWebhookCallsLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Findings did not reach the webhook}
