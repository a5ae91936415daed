package observe

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/mask"
	"github.com/serin-rollouts/serin/internal/podlogs"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
)

const (
	// logTimeout is the most by which reading a log may delay a rollback.
	logTimeout     = time.Second
	logLines       = 10
	logBytes       = 64 << 10
	longestLogLine = 300
)

// Logs reads the logs of a namespace's pods, and hides the env values of their templates.
type Logs struct {
	Client    *kube.Client
	Namespace string
	Templates template.Pair
	// Secrets is as in RolloutRef.
	Secrets []string
}

// Explain adds the container's last log lines to the fault.
func (l Logs) Explain(ctx context.Context, fault *health.Fault) *verdict.Verdict {
	if fault.Log == health.NoLog {
		return fault.Verdict
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	previous := fault.Log == health.PreviousLog
	log, err := l.read(ctx, fault, previous)
	// The container may have restarted since its status was written, which makes its current log the previous one.
	if (log == "" || strings.HasPrefix(log, "unable to retrieve container logs")) && !apierrors.IsForbidden(err) {
		if other, otherErr := l.read(ctx, fault, !previous); otherErr == nil {
			log, err = other, nil
		}
	}
	if err != nil {
		fault.Details = []string{"(its log could not be read: " + words.Line(err.Error(), longestLogLine) + ")"}
	}
	hide, err := secretHider(ctx, l.Client, l.Namespace, l.Secrets)
	if err != nil {
		fault.Details = []string{withheld}
		return fault.Verdict
	}
	for line := range strings.Lines(l.Templates.Redact(hide(log))) {
		fault.Details = append(fault.Details, words.Line(podlogs.Quote(line), longestLogLine))
	}
	return fault.Verdict
}

func (l Logs) read(ctx context.Context, fault *health.Fault, previous bool) (string, error) {
	stream, err := l.Client.CoreV1().Pods(l.Namespace).GetLogs(fault.Pod, &corev1.PodLogOptions{
		Container: fault.Container, Previous: previous, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes)),
	}).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer func() { _ = stream.Close() }() // it was only read
	log, err := io.ReadAll(io.LimitReader(stream, logBytes))
	return strings.TrimSpace(string(log)), err
}

const withheld = "(the log is not quoted, as it may show a new Secret whose values Serin could not read and so cannot hide)"

// secretHider returns a function that hides the values of the Secrets in a pod's text.
func secretHider(ctx context.Context, client *kube.Client, namespace string, names []string) (func(string) string, error) {
	var contents []map[string][]byte
	for _, name := range names {
		secret, err := kube.GetIfThere(ctx, client.CoreV1().Secrets(namespace), name)
		if err != nil {
			return nil, kube.FailedTo("read Secret "+name, err)
		}
		if secret != nil {
			contents = append(contents, secret.Data)
		}
	}
	return func(text string) string { return template.RedactSecrets(text, contents...) }, nil
}

// hideWhole gives lines of one kind the same three letters. That keeps the kinds apart, and is too little to test a guess against.
func hideWhole(text string) string {
	sum := sha256.Sum256([]byte(mask.Kind(text)))
	return fmt.Sprintf("%s %c%c%c", diff.Hidden, 'g'+sum[0]%20, 'g'+sum[1]%20, 'g'+sum[2]%20)
}
