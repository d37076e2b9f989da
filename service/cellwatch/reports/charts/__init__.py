"""Charts as Plotly figures in plain JSON. Colours name CSS variables, so one figure serves light and dark."""
