package host

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// sharedConnections runs every rollout with the worker's own credentials. Anyone who can start a workflow can choose the URLs and
// secrets in it, so only those that the worker's flags name are allowed.
type sharedConnections struct {
	client  *kube.Client
	urls    []*url.URL
	secrets []allowedSecret
}

// allowedSecret may be sent to one URL. If to is nil, the secret is itself an address to notify.
type allowedSecret struct {
	name string
	to   *url.URL
}

func newSharedConnections(namespaces, urls, secrets []string) (s *sharedConnections, _ error) {
	s = &sharedConnections{}
	var problems []string
	parse := func(flag, text string) *url.URL {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			problems = append(problems, flag+" needs the start of a URL, as in https://metrics.example.com/team, with no password or query")
			return nil
		}
		s.urls = append(s.urls, parsed)
		return parsed
	}
	for _, text := range urls {
		parse("--allow-url", text)
	}
	for _, text := range secrets {
		name, address, sent := strings.Cut(text, "=")
		var to *url.URL
		if sent {
			to = parse("--secret "+name, address)
		}
		s.secrets = append(s.secrets, allowedSecret{name, to})
		// A short host name is looked up in the rollout's namespace, where anyone could have a Service of that name.
		if to != nil && to.Hostname() != "localhost" && !strings.ContainsAny(to.Hostname(), ".:") {
			problems = append(problems, "--secret "+name+" needs a whole host name, as in "+to.Hostname()+".monitoring.svc")
		}
	}
	if namespaces != nil && len(namespaces) == 0 || slices.Contains(namespaces, "") {
		problems = append(problems, "--namespaces has an empty name: check for an unset variable")
	}
	return s, verdict.Refusal(spec.CauseInvalid, problems...).Err()
}

func (*sharedConnections) Pin(wanted protocol.Connection) (string, error) {
	if wanted.Key != "" {
		return "", verdict.Refusal(spec.CauseInvalid,
			"a shared worker took a rollout that is meant to run as its caller: do not point `serin worker` at the embedded server")
	}
	return "", nil
}

func (s *sharedConnections) Client(string) (*kube.Client, error) { return s.client, nil }

func (*sharedConnections) Proxy(_ string, request *http.Request) (*url.URL, error) {
	return http.ProxyFromEnvironment(request)
}

func (*sharedConnections) Forget(string) error { return nil }

func (s *sharedConnections) Secret(_ string, secret spec.Secret, sentTo string) (string, error) {
	name := cmp.Or(secret.File, secret.Env)
	if !slices.ContainsFunc(s.secrets, func(o allowedSecret) bool {
		return o.name == name && (o.to == nil && sentTo == "" || o.to != nil && within(o.to, sentTo))
	}) {
		return "", fmt.Errorf("this worker was not started with --secret %s", strings.TrimSuffix(name+"="+sentTo, "="))
	}
	if secret.Env == spec.AWSCredentials {
		return connect.AWSCredentials()
	}
	return connect.Secret(secret, os.Getenv)
}

func (s *sharedConnections) Permit(address string) error {
	if slices.ContainsFunc(s.urls, func(allowed *url.URL) bool { return within(allowed, address) }) {
		return nil
	}
	shown, _, _ := strings.Cut(address, "?")
	return fmt.Errorf("this worker may not call %s: start it with --allow-url for that", shown)
}

// within compares whole hosts and path segments. A host of *.example.com stands for those below it.
func within(allowed *url.URL, address string) bool {
	asked, err := url.Parse(address)
	if err != nil || asked.Scheme != allowed.Scheme || asked.User != nil || strings.Contains(asked.Path, "..") {
		return false
	}
	host := strings.ToLower(asked.Host)
	suffix, wildcard := strings.CutPrefix(strings.ToLower(allowed.Host), "*")
	return (host == suffix || wildcard && strings.HasPrefix(suffix, ".") && strings.HasSuffix(host, suffix)) &&
		strings.HasPrefix(asked.Path+"/", strings.TrimSuffix(allowed.Path, "/")+"/")
}
