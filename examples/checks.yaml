apiVersion: serin.dev/v1
kind: Rollout
metadata:
  name: shop
spec:
  images:
    shop: sandbox.test/shop:v2
  prometheus:
    url: http://prometheus.monitoring:9090
  checks:
    - errors: {max: 1%}
    - latency: {max: 500ms, quantile: 0.99}
    - logs: {ignore: [BrokenPipeError]}
    - memory: {tolerance: 100%}
    - name: queue
      promql:
        query: max(queue_depth{namespace="{{.Namespace}}", pod=~"{{.CanaryPods}}"})
        max: 100
      advisory: true
      noData: pass
    - name: cart
      http: {path: /cart, status: 200}
    - name: smoke
      job:
        image: shop-tests:v2
        command: [./smoke, $(SERIN_CANARY_URL)]
    - labels: {pods: alert=firing}
