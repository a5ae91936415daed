package node

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/sandbox/internal/shop"
)

// syncDelay is how long a real kubelet shows an exit or a failed pull before it acts on it.
const syncDelay = time.Second

// An exitStatus is how a container's process exits.
type exitStatus struct {
	code        int32
	reason      string
	finalOutput string
}

var (
	completed = exitStatus{0, "Completed", ""}
	crashed   = exitStatus{1, "Error", "shop: asked for the prices as " + shop.Customer + "\nshop: cannot open the price list\n"}
	oomKilled = exitStatus{137, "OOMKilled", ""}
	killed    = exitStatus{137, "Error", ""}
)

// containerConfig is fixed once the pod has been admitted.
type containerConfig struct {
	spec      corev1.Container
	podName   string // as the kubelet's messages spell it
	behaviour shop.Behaviour
	isShop    bool
	serves    bool
	runsOnce  bool // an ordinary init container, or a Job's
}

// A container is a state machine with at most one change pending. Its pod's mutex guards it.
type container struct {
	containerConfig
	restartPolicy    corev1.RestartPolicy
	launched         bool
	id               string
	state, lastState corev1.ContainerState
	log, lastLog     *logFile
	restarts         int32
	readyAt          time.Time
	server           *shop.Server // set while it serves
	warnings         []warning

	due     time.Time
	pending func(now time.Time)
}

func newContainer(object *corev1.Pod, spec corev1.Container) *container {
	c := &container{restartPolicy: object.Spec.RestartPolicy, state: waiting("ContainerCreating", "")}
	c.spec, c.podName = spec, fmt.Sprintf("%s_%s(%s)", object.Name, object.Namespace, object.UID)
	c.behaviour, c.isShop = shop.BehaviourOf(spec)
	c.runsOnce = !c.isShop && c.restartPolicy == corev1.RestartPolicyNever
	if len(object.Spec.InitContainers) > 0 {
		c.state = waiting("PodInitializing", "")
	}
	return c
}

func newInitContainer(object *corev1.Pod, spec corev1.Container) *container {
	c := newContainer(object, spec)
	c.runsOnce = !isSidecar(spec)
	if !c.runsOnce {
		c.restartPolicy = corev1.RestartPolicyAlways
	} else if c.restartPolicy == corev1.RestartPolicyAlways {
		c.restartPolicy = corev1.RestartPolicyOnFailure
	}
	return c
}

func isSidecar(spec corev1.Container) bool {
	return spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

func (c *container) schedule(at time.Time, change func(now time.Time)) { c.due, c.pending = at, change }

func (c *container) scheduleExit(at time.Time, e exitStatus) {
	c.schedule(at, func(now time.Time) { c.exit(now, e) })
}

func (c *container) advance(now time.Time) {
	if change := c.pending; change != nil && !now.Before(c.due) {
		c.schedule(time.Time{}, nil)
		change(now)
	}
}

func (c *container) nextChange(now time.Time) time.Time {
	if c.state.Running != nil && now.Before(c.readyAt) {
		return earliest(c.due, c.readyAt)
	}
	return c.due
}

func (c *container) launch(now time.Time) {
	if c.launched {
		return
	}
	c.launched = true
	if c.behaviour.Pull == shop.Pulled {
		c.start(now)
		return
	}
	cause := pullError(c.spec.Image, c.behaviour.Pull)
	c.state = waiting("ErrImagePull", cause)
	c.warn("Failed", "Failed to pull image %q: %s", c.spec.Image, cause)
	c.schedule(now.Add(syncDelay), func(time.Time) {
		c.state = waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", c.spec.Image, cause))
	})
}

func (c *container) start(now time.Time) {
	b := c.behaviour
	c.id = fmt.Sprintf("containerd://%x", sha256.Sum256([]byte(rand.Text())))
	c.state = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: apiTime(now)}}
	c.log, c.readyAt = newLogFile(), now
	switch {
	case b.Crash:
		c.exit(now, crashed)
		return
	case c.runsOnce:
		c.exit(now, completed)
		return
	case b.OOMAfter > 0 && (b.CrashAfter <= 0 || b.OOMAfter < b.CrashAfter):
		c.scheduleExit(now.Add(b.OOMAfter), oomKilled)
	case b.CrashAfter > 0:
		c.scheduleExit(now.Add(b.CrashAfter), crashed)
	}
	if c.serves {
		c.server = shop.NewServer(b, now, c.log.print)
	}
	if probe := c.spec.ReadinessProbe; probe != nil {
		c.readyAt = now.Add(max(b.Warmup, time.Duration(probe.InitialDelaySeconds)*time.Second))
		if b.Warmup > 0 {
			c.warn("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503")
		}
	}
}

func (c *container) exit(now time.Time, e exitStatus) {
	c.server = nil
	c.log.end(e.finalOutput)
	c.state = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: e.code, Reason: e.reason, ContainerID: c.id,
		StartedAt: c.state.Running.StartedAt, FinishedAt: apiTime(now),
	}}
	if e.code != 0 && c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		c.state.Terminated.Message = c.log.String()
	}
	if c.restartPolicy == corev1.RestartPolicyAlways || (c.restartPolicy == corev1.RestartPolicyOnFailure && e.code != 0) {
		c.schedule(now.Add(syncDelay), c.backOff)
	}
}

// backOff follows a real kubelet: the first restart is at once, then after 10 s, 20 s and so on up to 5 minutes.
func (c *container) backOff(now time.Time) {
	c.lastState, c.lastLog = c.state, c.log
	if c.restarts == 0 {
		c.restart(now)
		return
	}
	delay := min(5*time.Second<<min(c.restarts, 6), 5*time.Minute)
	c.state = waiting("CrashLoopBackOff",
		fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", delay, c.spec.Name, c.podName))
	c.warn("BackOff", "Back-off restarting failed container %s in pod %s", c.spec.Name, c.podName)
	c.schedule(now.Add(delay), c.restart)
}

func (c *container) restart(now time.Time) {
	c.restarts++
	c.start(now)
}

// terminate is SIGTERM, and SIGKILL once the grace period is over.
func (c *container) terminate(now time.Time, grace time.Duration) {
	c.restartPolicy = corev1.RestartPolicyNever
	switch {
	case c.state.Running == nil:
		c.schedule(time.Time{}, nil)
	case c.behaviour.Linger > grace:
		c.scheduleExit(now.Add(grace), killed)
	default:
		c.scheduleExit(now.Add(c.behaviour.Linger), completed)
	}
}

func (c *container) warn(reason, format string, args ...any) {
	c.warnings = append(c.warnings, warning{reason, fmt.Sprintf(format, args...)})
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// apiTime drops the fraction of a second, as the API does, so that an unchanged status compares equal.
func apiTime(t time.Time) metav1.Time { return metav1.NewTime(t).Rfc3339Copy() }
