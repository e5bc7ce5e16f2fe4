# @package _global_
# The same runs as eb_msrc, on CamVid.
defaults:
  - eb_msrc
  - _self_
  - override /data: camvid

sweep: eb_camvid
