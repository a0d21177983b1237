products:
- name: Build farm
  portability:
  - linux
  - cloud-managed
  layers:
    L1:
      s: 4
      g: 1
      note: One microVM for each job
    L2:
      s: 3
      g: 2
      note: cgroups
    L3:
      s: 4
      g: 1
      note: A fresh disk
    L4:
      s: 0
      g: 0
      note: Open, for the café's sake
    L5:
      s: 2
      g: 2
      note: ''
    L6:
      s: null
      g: null
      note: ''
    L7:
      s: 1
      g: 1
      note: Start and stop
  notes: An example
  last_reviewed: '2026-04-11'
  evidence_level: docs
  reviewed_by: null
