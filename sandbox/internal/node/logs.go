package node

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// API is the part of a kubelet's API that `kubectl logs` and `kubectl port-forward` use.
func (k *Kubelet) API() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(*pod, http.ResponseWriter, *http.Request)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if p := k.find(r.PathValue("namespace"), r.PathValue("pod")); p != nil {
				serve(p, w, r)
				return
			}
			http.Error(w, fmt.Sprintf("pod %q does not exist", r.PathValue("pod")), http.StatusNotFound)
		})
	}
	handle("GET /containerLogs/{namespace}/{pod}/{container}", (*pod).serveLog)
	handle("/portForward/{namespace}/{pod}", k.servePortForward)
	return mux
}

func (p *pod) serveLog(w http.ResponseWriter, r *http.Request) {
	log, err := p.readLog(r.PathValue("container"), r.URL.Query().Get("previous") == "true")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	streamLog(w, r, log)
}

// streamLog takes an option that does not parse for one that is absent, since the API server has checked them all.
func streamLog(w http.ResponseWriter, r *http.Request, log *logFile) {
	query := r.URL.Query()
	lines, next, changed := log.from(0)
	if count, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		lines = lines[max(0, len(lines)-count):]
	}
	since, _ := time.Parse(time.RFC3339, query.Get("sinceTime"))
	left, err := strconv.Atoi(query.Get("limitBytes"))
	if err != nil {
		left = math.MaxInt
	}
	for {
		var text []byte
		for _, line := range lines {
			if line.stamp.Before(since) {
				continue
			}
			if query.Get("timestamps") == "true" {
				text = line.stamp.UTC().AppendFormat(text, "2006-01-02T15:04:05.000000000Z ")
			}
			text = append(text, line.text...)
		}
		written, err := w.Write(text[:min(len(text), left)])
		left -= written
		if err != nil || left == 0 || changed == nil || query.Get("follow") != "true" {
			return
		}
		_ = http.NewResponseController(w).Flush() // the next write fails too
		select {
		case <-r.Context().Done():
			return
		case <-changed:
			lines, next, changed = log.from(next)
		}
	}
}

func (p *pod) readLog(name string, previous bool) (*logFile, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	containers := p.containers()
	i := slices.IndexFunc(containers, func(c *container) bool { return c.spec.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("container %q in pod %q is not available", name, p.object.Name)
	}
	switch c := containers[i]; {
	case previous && c.lastState.Terminated == nil:
		return nil, fmt.Errorf("previous terminated container %q in pod %q not found", name, p.object.Name)
	case previous:
		return c.lastLog, nil
	case c.neverStarted():
		return nil, fmt.Errorf("container %q in pod %q is waiting to start: %s", name, p.object.Name, c.state.Waiting.Reason)
	default:
		return c.log, nil
	}
}
