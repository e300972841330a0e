//! What the admin has committed: one chart, whose two parts are in one or two installations, and a fleet of it.

use crate::support::*;

/// The made-up values are in `db`, `tls` and the hook's `joined`. A hook's Job fills `filled`, and an operator `notes`.
const TEMPLATE: &str = r#"
{{- define "app" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .name }} }
spec:
  selector: {matchLabels: {app: {{ .name }} } }
  template:
    metadata: {labels: {app: {{ .name }} } }
    spec:
      containers: [{name: app, image: "a:{{ .top.Chart.Version }}", env: [{name: LOGIN, value: {{ quote .login }} }]}]
      volumes: [{name: secret, secret: {secretName: {{ .secret }} } }]
{{- end }}
{{- if .Values.db }}
{{- $$word := randAlphaNum 16 }}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: {{ quote $$word }}, url: "postgres://app:{{ $$word }}@{{ .Values.host }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: joined, annotations: {helm.sh/hook: "pre-install,pre-upgrade,pre-rollback"}}
stringData: {key: {{ randAlphaNum 20 | quote }} }
{{ include "app" (dict "top" . "name" "db" "secret" "db" "login" (printf "%s@%s" $$word .Values.host)) }}
{{- if .Values.extras }}
---
{apiVersion: v1, kind: Secret, metadata: {name: filled}, stringData: {key: ""}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {own: {{ quote .Chart.Version }} } }
{{- end }}
{{- end }}
{{- if .Values.web }}
{{- $$ca := genCA "web-ca" 365 }}
{{- $$own := genSignedCert "web" nil (list "web.test") 365 $$ca }}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {tls.crt: {{ b64enc $$own.Cert }}, tls.key: {{ b64enc $$own.Key }} }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $}
webhooks:
- name: web.$.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "https://web.test", caBundle: {{ b64enc $$ca.Cert }} }
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
{{ include "app" (dict "top" . "name" "web" "secret" "tls" "login" (printf "robot:%s" .Values.token | b64enc)) }}
{{- end }}"#;

#[derive(Clone, Default)]
pub struct Git {
    /// The spec that names the chart's newest version.
    chart: Value,
    version: usize,
    pub host: usize,
    pub rerender: usize,
    pub regenerate: usize,
    pub token: usize,
    pub drops_extras: bool,
    pub renames: usize,
    pub is_split: bool,
    pub is_misspelt: bool,
}

impl Git {
    pub fn upgrade(&mut self, lab: &Lab, repository: &Repository) {
        self.version += 1;
        self.chart = repository.publish(lab, &format!("{}.0.0", self.version), &[("templates/all.yaml", TEMPLATE)]);
    }

    /// The name of the installation that has the database.
    pub fn name(&self) -> String {
        format!("$-app{}", self.renames)
    }

    pub fn token(&self) -> String {
        format!("Zq{}x&marked'Vd83", self.token)
    }

    pub fn values(&self) -> Value {
        secret("$-sys/values", json!({"values.yaml": json!({"token": self.token()}).to_string()}))
    }

    fn spec(&self, release: &str, db: bool, web: bool) -> Value {
        let values = json!({"db": db, "web": web, "host": format!("db{}", self.host), "extras": !self.drops_extras});
        let helm = json!({"releaseName": release, "values": values, "valuesFrom": [{"secret": {"name": "values"}}]});
        with(helm_with(&self.chart, helm), json!({"rerender": self.rerender.to_string()}))
    }

    /// The one that gains objects in a split, or in its undoing, comes first.
    pub fn installations(&self, lab: &Lab) -> Vec<Value> {
        let regenerate = (self.regenerate > 0).then(|| json!({"db": self.regenerate.to_string()}));
        let main = with(self.spec("app", true, !self.is_split), json!({"regenerate": regenerate}));
        let web = self.is_split.then(|| lab.manifest("$-web", self.spec("web", false, true)));
        web.into_iter().chain([lab.manifest(&self.name(), main)]).collect()
    }

    pub fn fleet(&self, lab: &Lab) -> Value {
        let template = lab.manifest("", self.spec("app", true, false))["spec"].take();
        let selector = json!({"matchLabels": {"tier": if self.is_misspelt { "egde" } else { "edge" }}});
        let spec = json!({"template": template, "placement": {"selector": selector}, "rollout": {"maxConcurrent": 2}});
        lab.resource("FleetInstallation", "$", spec)
    }
}
