package spec

// Secret names a file or an environment variable on the worker's side, so that its value never enters a history.
type Secret struct {
	File string `json:"file,omitempty"`
	Env  string `json:"env,omitempty"`
}

// AWSCredentials is in place of a variable's name, and stands for whatever AWS's usual chain of credentials finds.
const AWSCredentials = "aws-credentials"

// Secrets lists all that the rollout names.
func (r Rollout) Secrets() (secrets []Secret) {
	r.EachSecret(func(secret *Secret) { secrets = append(secrets, *secret) })
	return secrets
}

// EachSecret lets the function change them.
func (r Rollout) EachSecret(visit func(*Secret)) {
	r.Prometheus.eachSecret(visit)
	for _, notification := range r.Notify {
		visitAll(visit, notification.URLFrom)
	}
	for _, check := range r.Checks {
		if check.Alerts != nil {
			check.Alerts.Server().eachSecret(visit)
		}
		if check.Datadog != nil {
			keys := check.Datadog.withDefaults()
			visitAll(visit, keys.APIKey, keys.AppKey)
		}
	}
}

func visitAll(visit func(*Secret), secrets ...*Secret) {
	for _, secret := range secrets {
		if secret != nil {
			visit(secret)
		}
	}
}

func (p *Prometheus) eachSecret(visit func(*Secret)) {
	if p == nil {
		return
	}
	visitAll(visit, p.BearerToken, p.CA, p.ClientCert, p.ClientKey)
	if p.BasicAuth != nil {
		visit(&p.BasicAuth.Password)
	}
	if p.OAuth2 != nil {
		visit(&p.OAuth2.ClientSecret)
	}
	if p.SigV4 != nil {
		visit(&Secret{Env: AWSCredentials})
	}
	for _, name := range sortedKeys(p.Headers) {
		secret := p.Headers[name]
		if visit(&secret); secret != p.Headers[name] {
			p.Headers[name] = secret
		}
	}
}

func (s Secret) isValid() bool { return (s.File == "") != (s.Env == "") }
