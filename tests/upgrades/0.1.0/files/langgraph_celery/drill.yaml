name: lose-a-reviewer
hypothesis: When a reviewer dies, no unreviewed suite is published and no suite is lost.
target: target.yaml
load: {rate: 2/s, deadline: 90s}
baseline: 50s
stages:
  - name: kill-a-reviewer
    duration: 50s
    faults:
      - kind: kill
        process: reviewer
        # A reviewer's first write, as it takes up the suite that the generator has just saved.
        at: {link: db, moment: after_write, match: {sql: "insert into steps*"}}
expect: [success_rate >= 90%]
