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
	httpTimeout = 5 * time.Second
	maxBody     = 1 << 20
)

func planHTTP(ctx context.Context, p *Planner, check *Check) {
	if check.HTTP.URL != "" {
		if _, err := p.address(*check.HTTP, p.Variables); err != nil {
			p.refuseInvalid("check %s: %v", check.Name, err)
		}
		return
	}
	declared := metrics.DeclaredPorts(&corev1.Pod{Spec: p.Canary.Spec.Template.Spec})
	firstPort := append(declared, corev1.ContainerPort{})[0].ContainerPort
	check.Endpoint = kube.Endpoint{Path: check.HTTP.Path, Port: cmp.Or(check.HTTP.Port, firstPort)}
	if check.Endpoint.Port == 0 {
		p.refuseInvalid("check %s: the pods declare no port: give it one", check.Name)
	}
	if check.Endpoint.Port == 0 || len(p.Serving) == 0 {
		return
	}
	caller := p.Client.PodCaller(p.Request.Namespace)
	defer caller.Close()
	// This only tests that pods can be reached. Stable need not have the path, or even the port.
	err := metrics.CallPod(&check.Endpoint, func() error {
		_, err := askPod(ctx, caller, p.Serving[0].Name, *check)
		return err
	})
	if metrics.Unreachable(err) {
		p.refuse("check %s cannot reach pods (%s): grant get on pods/proxy, or give it a url", check.Name, errorLine(err))
	}
}

func namesCanaryHost(check spec.Check) bool { return strings.Contains(check.HTTP.URL, ".CanaryHost") }

func httpCanScale(check spec.Check) bool { return !namesCanaryHost(check) }

type httpReader struct {
	*env
	index int
	check Check
	// transport is set for a check with a URL.
	transport http.RoundTripper
}

func openHTTP(e *env, index int) reader {
	h := httpReader{env: e, index: index, check: e.plan.Checks[index]}
	if h.check.HTTP.URL != "" {
		direct := e.access.Direct()
		e.closers = append(e.closers, direct.CloseIdleConnections)
		h.transport = &kube.Dispatcher{Client: e.access.Client, Namespace: e.plan.Variables.Namespace, Direct: direct}
	}
	return h
}

func (h httpReader) pause() time.Duration { return time.Duration(*h.check.HTTP.Interval) }

func (h httpReader) podsToCall(view readyPods) int {
	if h.transport != nil {
		return 0
	}
	return len(view.oldest(podsRead).Canary)
}

func (h httpReader) prepare(_ time.Time, view readyPods) readFunc {
	if len(view.Canary) == 0 {
		return nil
	}
	ask := h.askPods
	if h.transport != nil {
		ask = h.askURL
	}
	return func(ctx context.Context) (func() error, error) {
		wrong, err := ask(ctx, view.oldest(podsRead))
		if wrong == "" && err != nil {
			return nil, err
		}
		return func() error {
			if result := h.result(h.index); wrong != "" {
				result.badAnswer(h.check.HTTP.Polling, wrong)
			} else {
				result.pass(cmp.Or(h.check.HTTP.Path, "the URL") + " gives the right answer")
			}
			return nil
		}, nil
	}
}

func (h httpReader) askPods(ctx context.Context, pods metrics.Pods) (string, error) {
	wrong, failures := make([]string, len(pods.Canary)), make([]error, len(pods.Canary))
	var asking sync.WaitGroup
	for i, pod := range pods.Canary {
		asking.Go(func() { wrong[i], failures[i] = askPod(ctx, h.caller, pod.Name, h.check) })
	}
	asking.Wait()
	return cmp.Or(wrong...), cmp.Or(failures...)
}

func askPod(ctx context.Context, caller *kube.PodCaller, pod string, check Check) (string, error) {
	return get(ctx, fmt.Sprintf("%s on pod %s", check.HTTP.Path, pod), *check.HTTP, func(ctx context.Context) (*http.Response, error) {
		return caller.Get(ctx, pod, check.Endpoint, "*/*")
	})
}

func (h httpReader) askURL(ctx context.Context, pods metrics.Pods) (string, error) {
	address, err := h.access.address(*h.check.HTTP, h.plan.Variables.with(pods))
	if err != nil {
		return "", err
	}
	shown, _, _ := strings.Cut(address, "?")
	return get(ctx, shown, *h.check.HTTP, func(ctx context.Context) (*http.Response, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil, err
		}
		return h.transport.RoundTrip(request)
	})
}

// get returns what is wrong with the answer, or an error if none came. It never quotes the body, which might hold a secret.
func get(ctx context.Context, what string, check spec.HTTPCheck, send func(context.Context) (*http.Response, error)) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, httpTimeout)
	defer cancel()
	response, err := send(ctx)
	if err != nil {
		return "", fmt.Errorf("%s gives no answer: %w", what, err)
	}
	defer func() { _ = response.Body.Close() }() // it is only read
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	switch code := response.StatusCode; {
	case check.Status == 0 && code/100 != 2:
		return fmt.Sprintf("%s answers %d", what, code), nil
	case check.Status != 0 && code != check.Status:
		return fmt.Sprintf("%s answers %d, and not %d", what, code, check.Status), nil
	case err != nil:
		return "", fmt.Errorf("%s breaks off its answer: %w", what, err)
	case !strings.Contains(string(body), check.Contains):
		return fmt.Sprintf("%s answers without %q", what, words.Line(check.Contains, maxMessage)), nil
	default:
		return "", nil
	}
}
