package delivery

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

// addTestChecks makes a job check of each test hook that calls the pods' Service by its name, and so can be pointed at the canary.
func (p *Parcel) addTestChecks() {
	request := &p.given.Request
	service := p.onlyService()
	if service == "" {
		return
	}
	for _, test := range p.given.Tests {
		job, isJob, err := jobOf(test)
		pod := job.Spec.Template.Spec
		if !isJob || err != nil || p.needsAHook(pod) || !pointAtCanary(&pod, service, request.Namespace) {
			continue
		}
		request.Checks = append(request.Checks, spec.Check{Name: fmt.Sprint("helm-test-", len(p.checks)+1), Job: &spec.JobCheck{Pod: &pod}})
		p.checks = append(p.checks, test)
	}
}

// onlyService is empty unless exactly one Service of the input selects the pods.
func (p *Parcel) onlyService() string {
	var names []string
	for _, other := range p.given.Others {
		if other.Kind != "Service" || other.APIVersion != "v1" || p.given.Request.Template == nil {
			continue
		}
		selector := decode[corev1.Service](other.JSON).Spec.Selector
		if len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(p.given.Request.Template.Labels)) {
			names = append(names, other.Name)
		}
	}
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// needsAHook reports whether the pod uses something that only `helm test` creates.
func (p *Parcel) needsAHook(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(p.given.Tests, func(test input.Hook) bool {
		return canary.UsesAny(pod, []canary.ObjectRef{{Kind: test.Kind, Name: test.Name}})
	})
}

// pointAtCanary replaces the Service's name where that can only be a host: in a URL, before a port, or with its namespace.
// It reports whether it found any.
func pointAtCanary(pod *corev1.PodSpec, service, namespace string) (found bool) {
	name, domain := regexp.QuoteMeta(service), `\.`+regexp.QuoteMeta(namespace)+`(?:\.svc(?:\.cluster\.local)?)?`
	const start, end = `^|[\s"'=@]`, `$|[\s"'/]|:\d`
	hosts := []*regexp.Regexp{
		regexp.MustCompile(`(://)` + name + `(?:` + domain + `)?(` + end + `)`),
		regexp.MustCompile(`(` + start + `)` + name + domain + `(` + end + `)`),
		regexp.MustCompile(`(` + start + `)` + name + `(:\d+(?:$|[\s"'/]))`),
	}
	replace := func(text *string) {
		for _, host := range hosts {
			found = found || host.MatchString(*text)
			*text = host.ReplaceAllString(*text, "${1}$$(SERIN_CANARY_HOST)${2}")
		}
	}
	for _, container := range template.Containers(pod) {
		for i := range container.Command {
			replace(&container.Command[i])
		}
		for i := range container.Args {
			replace(&container.Args[i])
		}
		for i := range container.Env {
			replace(&container.Env[i].Value)
		}
	}
	return found
}
