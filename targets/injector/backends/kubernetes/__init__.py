"""Pods, and the experiments of Chaos Mesh and Litmus, through the Kubernetes API."""
