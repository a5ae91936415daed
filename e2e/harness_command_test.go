package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// command is a program that a test has started.
type command struct {
	shop           *shop
	process        *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

func (s *shop) startProgram(program string, args ...string) *command {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), s.lifetime)
	path, kubeconfig := program, s.kubeconfig
	if !filepath.IsAbs(program) {
		path = filepath.Join(workDir, program)
	}
	if slices.Contains(args, "--as") && kubeconfig == deployed.kubeconfig { // it may not impersonate
		kubeconfig = cluster.kubeconfig
	}
	c := &command{shop: s, process: exec.CommandContext(ctx, path, args...), ended: make(chan struct{})}
	c.process.Dir, c.process.Stdout, c.process.Stderr = s.TempDir(), &c.stdout, &c.stderr
	c.process.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + workDir, "SERIN_HOME=" + s.home, "KUBECONFIG=" + kubeconfig,
	}, s.env...)
	c.process.WaitDelay = time.Second // a script's child may keep its output open
	require.NoError(s, c.process.Start())
	go func() {
		defer close(c.ended)
		_ = c.process.Wait() // the exit code is what counts
	}()
	s.Cleanup(func() {
		cancel()
		<-c.ended
		if s.Failed() && (len(args) == 0 || args[0] != "status") {
			s.Logf("$ %s %s\n%s%.600s", program, strings.Join(args, " "), &c.stderr, &c.stdout)
		}
	})
	return c
}

// serin starts a command in the shop's namespace.
func (s *shop) serin(args ...string) *command {
	s.Helper()
	return s.startProgram("serin", slices.Concat(args, s.flags, []string{"-n", s.namespace})...)
}

// steer starts a command that takes the Deployment's name, and asks for JSON.
func (s *shop) steer(verb string, flags ...string) *command {
	s.Helper()
	return s.serin(append([]string{verb, s.manifest.Name, "-o", "json"}, flags...)...)
}

// rollout starts one short step that waits for no proof, unless the flags say otherwise.
func (s *shop) rollout(tag string, flags ...string) *command {
	s.Helper()
	return s.steer("rollout", append([]string{"--image", image(tag), "--steps", "20", "--hold", "1s", "--checks", "health"}, flags...)...)
}

// rolloutAtGate returns once the canary has passed and waits for an approval.
func (s *shop) rolloutAtGate(tag string, flags ...string) *command {
	s.Helper()
	return s.rollout(tag, append(flags, "--promote", "manual")...).awaitOutput("serin approve")
}

func (s *shop) file(name, content string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), name)
	require.NoError(s, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// ownHome gives the test a server that it may stop.
func (s *shop) ownHome() {
	home := filepath.Join(workDir, s.namespace)
	s.home = home
	s.Cleanup(func() { assert.NoError(s, stopServer(home)) })
}

func (c *command) awaitOutput(text string) *command {
	c.shop.Helper()
	c.shop.eventually("the command prints "+text, func() bool {
		select {
		case <-c.ended:
			require.Contains(c.shop, c.stderr.String(), text, "the command has ended")
		default:
		}
		return strings.Contains(c.stderr.String(), text)
	})
	return c
}

func (c *command) signal(signal os.Signal) *command {
	c.shop.Helper()
	require.NoError(c.shop, c.process.Process.Signal(signal))
	return c
}

func (c *command) exits(code int) *command {
	c.shop.Helper()
	<-c.ended
	require.Equal(c.shop, code, c.process.ProcessState.ExitCode(), "exit code")
	return c
}

func (c *command) status() spec.Status {
	c.shop.Helper()
	return output[spec.Status](c)
}

// output waits for the command, and reads its JSON.
func output[T any](c *command) (value T) {
	c.shop.Helper()
	<-c.ended
	require.NoError(c.shop, json.Unmarshal([]byte(c.stdout.String()), &value))
	return value
}

// exitCodes repeats the contract, so that the tests do not take it from the code.
var exitCodes = map[spec.Outcome]int{
	"promoted": 0, "verified": 0, "unchanged": 0, "planned": 0, "": 1, "refused": 2,
	"failed": 3, "inconclusive": 4, "aborted": 5, "needs-attention": 6, "running": 7,
	"changed": 0, "timed-out": 7, "incomplete": 8,
}

// ends waits for the command, and checks its result and its exit code.
func (c *command) ends(outcome spec.Outcome, cause spec.Cause) spec.Status {
	c.shop.Helper()
	status := c.status()
	require.Equal(c.shop, string(outcome)+"/"+string(cause), string(status.Outcome)+"/"+string(status.Cause), status.Reason)
	c.exits(exitCodes[outcome])
	return status
}

func (c *command) isPromoted() spec.Status {
	c.shop.Helper()
	return c.ends(spec.Promoted, spec.CausePassed)
}

// isRefused checks that the refusal says each of the phrases.
func (c *command) isRefused(cause spec.Cause, phrases ...string) {
	c.shop.Helper()
	status := c.ends(spec.Refused, cause)
	for _, phrase := range phrases {
		assert.Contains(c.shop, status.Reason+"\n"+lines(status.Details), phrase)
	}
}

func lines(texts []string) string { return strings.Join(texts, "\n") }

// onRunner is the shop as seen from a machine with a Temporal of its own.
func (s *shop) onRunner() *shop {
	runner := *s
	runner.ownHome()
	return &runner
}

// judged is a rollout that needs proof.
func (s *shop) judged(tag string, flags ...string) *command {
	s.Helper()
	return s.rollout(tag, append([]string{"--checks", "auto", "--steps", "20,50", "--hold", "2s", "--warmup", "1s"}, flags...)...)
}

// withSpec is the flag for a Rollout file with these fields.
func (s *shop) withSpec(fields string) string {
	return "--filename=" + s.file("rollout.yaml", "{apiVersion: serin.dev/v1, kind: Rollout, spec: {"+fields+"}}")
}

// asFile is the team's manifests as they now are, with any others.
func (s *shop) asFile(others ...string) string {
	deployment, err := json.Marshal(s.manifest)
	require.NoError(s, err)
	return s.file("app.yaml", strings.Join(append(others, string(deployment)), "\n---\n"))
}

// release starts one short step from files.
func (s *shop) release(file string, flags ...string) *command {
	s.Helper()
	return s.serin(append([]string{"rollout", "-f", file, "-o", "json", "--steps", "20", "--hold", "1s", "--checks", "health"}, flags...)...)
}

func (s *shop) listed() []spec.Summary {
	s.Helper()
	return output[struct{ Items []spec.Summary }](s.steer("list").exits(0)).Items
}

func (s *shop) read(path string) string {
	s.Helper()
	content, err := os.ReadFile(path)
	require.NoError(s, err)
	return string(content)
}

func (s *shop) isUndone(flags ...string) spec.Status {
	s.Helper()
	return s.steer("undo", flags...).ends(spec.Promoted, spec.CauseUndone)
}

// adjusts runs a command whose result is an Adjustment, and checks its outcome and exit code.
func (s *shop) adjusts(outcome spec.Outcome, args ...string) spec.Adjustment {
	s.Helper()
	return s.serin(append(args, "-o", "json")...).adjusted(outcome)
}
