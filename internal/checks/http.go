package checks

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	httpTimeout   = 5 * time.Second
	longestAnswer = 1 << 20
)

func (p *Planner) tryHTTP(ctx context.Context, check *Check) {
	if check.HTTP.URL != "" {
		if _, err := p.address(*check.HTTP, p.Variables); err != nil {
			p.refuse("check %s: %v", check.Name, err)
		}
		return
	}
	declared := metrics.DeclaredPorts(&corev1.Pod{Spec: p.Canary.Spec.Template.Spec})
	check.Endpoint = kube.Endpoint{
		Path: check.HTTP.Path,
		Port: cmp.Or(check.HTTP.Port, append(declared, corev1.ContainerPort{})[0].ContainerPort),
	}
	if check.Endpoint.Port == 0 {
		p.refuse("check %s: the pods declare no port: give it one", check.Name)
	}
	if check.Endpoint.Port == 0 || len(p.Serving) == 0 {
		return
	}
	caller := p.Client.PodCaller(p.Request.Namespace)
	defer caller.Close()
	// Only the way there is tried. Stable need not have the path, or even the port.
	if err := metrics.Reach(&check.Endpoint, func() error {
		_, err := askPod(ctx, caller, p.Serving[0].Name, *check)
		return err
	}); metrics.Blocked(err) {
		p.refuse(
			"check %s cannot reach pods (%s): grant get on pods/proxy, or give it a url",
			check.Name,
			words.Line(err.Error(), longestMessage),
		)
	}
}

type httpReader struct {
	runner *Runner
	place  int
	ask    asker
}

func openHTTP(r *Runner, place int) reader {
	if r.plan.Checks[place].HTTP.URL != "" {
		return httpReader{r, place, r.urlAsker()}
	}
	return httpReader{r, place, r.askPods}
}

func (h httpReader) pause() time.Duration {
	return time.Duration(*h.runner.plan.Checks[h.place].HTTP.Interval)
}

func (h httpReader) prepare(_ time.Time, view serving) reading {
	if len(view.Canary) == 0 {
		return nil
	}
	check := h.runner.plan.Checks[h.place]
	return func(ctx context.Context) (func() error, error) {
		wrong, err := h.ask(ctx, check, view.few(podsRead))
		if wrong == "" && err != nil {
			return nil, err
		}
		return func() error {
			if result := h.runner.result(h.place); wrong != "" {
				result.strike(check.HTTP.Polling, wrong)
			} else {
				result.pass(cmp.Or(check.HTTP.Path, "the URL") + " gives the right answer")
			}
			return nil
		}, nil
	}
}

// An asker returns what is wrong with the answer, or an error if there was none.
type asker = func(context.Context, Check, metrics.Pods) (wrong string, _ error)

func (r *Runner) askPods(ctx context.Context, check Check, pods metrics.Pods) (string, error) {
	wrong, failures := make([]string, len(pods.Canary)), make([]error, len(pods.Canary))
	var asking sync.WaitGroup
	for i, pod := range pods.Canary {
		asking.Go(func() { wrong[i], failures[i] = askPod(ctx, r.caller, pod.Name, check) })
	}
	asking.Wait()
	return cmp.Or(wrong...), cmp.Or(failures...)
}

func askPod(ctx context.Context, caller *kube.PodCaller, pod string, check Check) (string, error) {
	return get(ctx, fmt.Sprintf("%s on pod %s", check.HTTP.Path, pod), *check.HTTP, func(ctx context.Context) (*http.Response, error) {
		return caller.Get(ctx, pod, check.Endpoint, "*/*")
	})
}

func (r *Runner) urlAsker() asker {
	direct := r.access.Direct()
	r.closers = append(r.closers, direct.CloseIdleConnections)
	transport := &kube.Dispatcher{Client: r.access.Client, Namespace: r.plan.Variables.Namespace, Direct: direct}
	return func(ctx context.Context, check Check, pods metrics.Pods) (string, error) {
		address, err := r.access.address(*check.HTTP, r.plan.Variables.with(pods))
		if err != nil {
			return "", err
		}
		shown, _, _ := strings.Cut(address, "?")
		return get(ctx, shown, *check.HTTP, func(ctx context.Context) (*http.Response, error) {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
			if err != nil {
				return nil, err
			}
			return transport.RoundTrip(request)
		})
	}
}

// get never quotes the body, which might hold anything.
func get(
	ctx context.Context,
	what string,
	check spec.HTTPCheck,
	send func(context.Context) (*http.Response, error),
) (wrong string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, httpTimeout)
	defer cancel()
	response, err := send(ctx)
	if err != nil {
		return "", fmt.Errorf("%s gives no answer: %w", what, err)
	}
	defer func() { _ = response.Body.Close() }() // it is only read
	body, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer))
	switch code := response.StatusCode; {
	case check.Status == 0 && code/100 != 2:
		return fmt.Sprintf("%s answers %d", what, code), nil
	case check.Status != 0 && code != check.Status:
		return fmt.Sprintf("%s answers %d, and not %d", what, code, check.Status), nil
	case err != nil:
		return "", fmt.Errorf("%s breaks off its answer: %w", what, err)
	case !strings.Contains(string(body), check.Contains):
		return fmt.Sprintf("%s answers without %q", what, words.Line(check.Contains, longestMessage)), nil
	default:
		return "", nil
	}
}
