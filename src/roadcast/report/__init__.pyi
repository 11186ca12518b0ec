from .arrays import overview as overview
from .contents import data_sections as data_sections, run_sections as run_sections
from .page import (
    check_page_path as check_page_path,
    inspection_page as inspection_page,
    run_page as run_page,
    write_page as write_page,
)
from .panel import plotly_figures as plotly_figures
