image: ""
# With a password there is a Secret, and with verbs a ServiceAccount that has them.
password: ""
errorRate: "0"
verbs: []
claim: false
# The image of a pre-upgrade hook.
migration: ""
deployments: [shop]
