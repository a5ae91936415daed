package watcher

import (
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/internal/template"
)

// A template that is refused is tried again, since what it lacks may come later in the same sync. The waits double.
const firstRetry, longestRetry = 10 * time.Second, 10 * time.Minute

// attempts keeps a refusal from being asked for again and again.
type attempts struct {
	mu   sync.Mutex
	last map[cache.ObjectName]attempt
}

type attempt struct {
	subject string
	at      time.Time
	wait    time.Duration
	// defaults is the version of the namespace's settings that was last seen. It is nil before the first look.
	defaults *string
}

// subjectOf changes when the team has changed something that deserves a try at once.
func subjectOf(deployment *appsv1.Deployment) string {
	return template.Digest(deployment.Spec.Template) + deployment.Annotations[settings.Annotation]
}

func (a *attempts) add(deployment *appsv1.Deployment, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	name, next := cache.MetaObjectToName(deployment), attempt{subject: subjectOf(deployment), at: now, wait: firstRetry}
	if last := a.last[name]; last.subject == next.subject {
		next.wait, next.defaults = min(2*last.wait, longestRetry), last.defaults
	}
	if a.last == nil {
		a.last = map[cache.ObjectName]attempt{}
	}
	a.last[name] = next
}

// wait is 0 or less if a rollout may start now.
func (a *attempts) wait(deployment *appsv1.Deployment, now time.Time) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := a.last[cache.MetaObjectToName(deployment)]; last.subject == subjectOf(deployment) {
		return last.at.Add(last.wait).Sub(now)
	}
	return 0
}

// noteDefaults ends the wait if the namespace's settings have changed.
func (a *attempts) noteDefaults(name cache.ObjectName, version string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	last, has := a.last[name]
	if has && ptr.Deref(last.defaults, version) == version {
		last.defaults = &version
		a.last[name] = last
	} else {
		delete(a.last, name)
	}
}

func (a *attempts) forget(name cache.ObjectName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.last, name)
}
