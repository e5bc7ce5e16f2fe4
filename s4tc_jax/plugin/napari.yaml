name: s4tc-jax
display_name: s4tc
categories: [Segmentation]
contributions:
  commands:
    - id: s4tc-jax.paint
      title: Paint and see
      python_name: s4tc_jax.plugin.widget:PaintWidget
  widgets:
    - command: s4tc-jax.paint
      display_name: Paint and see
