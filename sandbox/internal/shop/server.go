package shop

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// requestCost is the CPU time of a request that burns none on purpose.
const requestCost = 50 * time.Microsecond

// Customer is in the shop's panics and in its output when it crashes, as personal data is in real logs.
const Customer = "buyer@example.com with token=4f9c2d7a1b8e4c3d9a6f"

const panicTrace = `%s panic recovered: no cart for %s
goroutine %d [running]:
main.checkout(0xc000112000)
	/src/shop/checkout.go:41 +0x1d
net/http.HandlerFunc.ServeHTTP(...)
	/usr/local/go/src/net/http/server.go:2294
`

// Server is one run of the shop's process. A restart makes a new one, which resets the counters.
type Server struct {
	behaviour Behaviour
	readyAt   time.Time
	failsFrom time.Time
	orders    prometheus.Counter
	arrivals  arrivals
	requests  *prometheus.CounterVec
	durations prometheus.Histogram
	metrics   http.Handler
	print     func(string)
}

// NewServer returns a server whose process started at the given time.
func NewServer(b Behaviour, started time.Time, printLog func(string)) *Server {
	printLog(fmt.Sprintf("shop: %s is listening on port %d\n", b.Version, Port))
	s := &Server{
		print:     printLog,
		behaviour: b,
		readyAt:   started.Add(b.Warmup),
		failsFrom: started.Add(b.errorsAfter),
		orders:    prometheus.NewCounter(prometheus.CounterOpts{Name: "shop_orders_total", Help: "Requests that have ordered something."}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "http_requests_total",
			Help: "Requests answered, without probes and scrapes.",
		}, []string{"code"}),
		durations: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "http_request_duration_seconds",
			Help:    "Time taken to answer a request.",
			Buckets: []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5},
		}),
	}
	for _, code := range []string{"200", "500", "503"} {
		s.requests.WithLabelValues(code) // exposed from the start, at zero
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.requests, s.durations, s.orders)
	s.metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
	if b.noMetrics {
		s.metrics = http.NotFoundHandler()
	}
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if port := s.behaviour.relayPort; port != 0 {
		relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + strconv.Itoa(port)})
		relay.ErrorLog = log.New(io.Discard, "", 0) // the caller gets a 502
		r.Header.Set("X-Version", s.behaviour.Version)
		relay.ServeHTTP(w, r)
		return
	}
	switch r.URL.Path {
	case "/metrics":
		s.metrics.ServeHTTP(w, r)
	case "/ready":
		if time.Now().Before(s.readyAt) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	default:
		s.serveCustomer(w, r)
	}
}

func (s *Server) serveCustomer(w http.ResponseWriter, r *http.Request) {
	b := s.behaviour
	thisSecond := s.arrivals.add(time.Now())
	w.Header().Set("X-Version", b.Version)
	code := http.StatusOK
	switch {
	case rand.Float64() < b.hangRate:
		<-r.Context().Done()
		return
	case rand.Float64() < b.panicRate: // it is recovered outside the middleware that counts
		s.print(fmt.Sprintf(panicTrace, time.Now().Format("2006/01/02 15:04:05"), Customer, rand.IntN(1000)))
		w.WriteHeader(http.StatusInternalServerError)
		return
	case b.maxRPS > 0 && float64(thisSecond) > b.maxRPS:
		code = http.StatusServiceUnavailable
	case rand.Float64() < b.errorRate && !time.Now().Before(s.failsFrom):
		code = b.errorCode
	case rand.Float64() < b.orderRate:
		s.orders.Inc()
	}
	// The intended time is recorded, not the measured one, so a busy machine cannot make a version look slow.
	took := b.burn + b.delay
	time.Sleep(took)
	s.requests.WithLabelValues(strconv.Itoa(code)).Inc()
	s.durations.Observe((took + requestCost).Seconds())
	if b.accessLog {
		s.print(fmt.Sprintf("10.0.0.1 - - [%s] \"%s %s HTTP/1.1\" %d 0 \"-\" %q\n",
			time.Now().Format("02/Jan/2006:15:04:05 -0700"), r.Method, r.URL.RequestURI(), code, r.UserAgent()))
	}
	w.WriteHeader(code)
}

// CPU is the processor time that requests would have taken in the UsageWindow before end, a whole second.
func (s *Server) CPU(end time.Time) time.Duration {
	return time.Duration(s.arrivals.inWindow(end)) * (requestCost + s.behaviour.burn)
}
