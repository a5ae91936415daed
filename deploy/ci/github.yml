# For .github/workflows/. With shared workers the job needs no Kubernetes credentials.
name: Release
on:
  push:
    branches: [main]
concurrency: release
permissions: {}
jobs:
  canary:
    runs-on: ubuntu-latest
    env:
      TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
      TEMPORAL_NAMESPACE: ${{ vars.TEMPORAL_NAMESPACE }}
      TEMPORAL_API_KEY: ${{ secrets.TEMPORAL_API_KEY }}
      SERIN_DATA_KEY: ${{ secrets.SERIN_DATA_KEY }}
    steps:
      - id: serin
        uses: serin-rollouts/serin@main
        with:
          cluster: eu
          namespace: prod
          deployment: shop
          image: shop:${{ github.sha }}
          args: --steps 10,50 --hold 2m
      - if: always() && steps.serin.outputs.id != ''
        env:
          ID: ${{ steps.serin.outputs.id }}
        run: serin report shop --cluster eu -n prod --id "$ID" > report.html
      - if: always() && steps.serin.outputs.id != ''
        uses: actions/upload-artifact@v4
        with:
          name: rollout
          path: report.html
