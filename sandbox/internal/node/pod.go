package node

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// setupTime is how long a pod shows as ContainerCreating.
const setupTime = 200 * time.Millisecond

// A pod is the running side of a Pod object.
type pod struct {
	uid      types.UID
	ip       netip.Addr
	admitted time.Time
	changed  wakeup
	cancel   context.CancelFunc

	mu            sync.Mutex
	object        *corev1.Pod // the informer's latest copy; never modified
	init, regular []*container
	terminating   bool
}

// progress is what a pod has to tell the API server, and when it will have more.
type progress struct {
	object   *corev1.Pod
	status   corev1.PodStatus
	warnings []warning
	next     time.Time // zero if only a change to the object can move it on
}

func newPod(object *corev1.Pod, ip netip.Addr, cancel context.CancelFunc) *pod {
	p := &pod{uid: object.UID, ip: ip, admitted: time.Now(), changed: newWakeup(), cancel: cancel, object: object}
	for _, spec := range object.Spec.InitContainers {
		p.init = append(p.init, newInitContainer(object, spec))
	}
	portTaken := false
	for _, spec := range object.Spec.Containers {
		c := newContainer(object, spec)
		c.serves = c.isShop && !portTaken
		portTaken = portTaken || c.serves
		p.regular = append(p.regular, c)
	}
	return p
}

func (p *pod) containers() []*container { return slices.Concat(p.init, p.regular) }

func (p *pod) update(object *corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.object = object
	p.changed.notify()
}

func (p *pod) listener() http.Handler {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.regular {
		if c.server != nil {
			return c.server
		}
	}
	return nil
}

// advance makes the changes that are due.
func (p *pod) advance(now time.Time) progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	result := progress{object: p.object}
	setUp := p.admitted.Add(setupTime)
	switch {
	case finished(p.object):
		// The phase is final, also when someone else wrote it to stage an eviction.
		p.terminate(now, 0)
		p.advanceContainers(now)
		result.status = p.object.Status
		return result
	case p.object.DeletionTimestamp != nil:
		p.terminate(now, time.Duration(ptr.Deref(p.object.DeletionGracePeriodSeconds, 0))*time.Second)
	case now.Before(setUp):
		result.next = setUp
	default:
		p.launch(now)
	}
	result.warnings = p.advanceContainers(now)
	result.status = p.status(now)
	for _, c := range p.containers() {
		result.next = earliest(result.next, c.nextChange(now))
	}
	return result
}

func (p *pod) advanceContainers(now time.Time) (warnings []warning) {
	for _, c := range p.containers() {
		c.advance(now)
		warnings, c.warnings = append(warnings, c.warnings...), nil
	}
	return warnings
}

// launch starts the init containers one after the other, and then the rest together.
func (p *pod) launch(now time.Time) {
	for _, c := range p.init {
		c.launch(now)
		if !c.initialised() {
			return
		}
	}
	for _, c := range p.regular {
		c.launch(now)
	}
}

func (p *pod) terminate(now time.Time, grace time.Duration) {
	if p.terminating {
		return
	}
	p.terminating = true
	for _, c := range p.containers() {
		c.terminate(now, grace)
	}
}

// earliest takes the zero time to mean never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
